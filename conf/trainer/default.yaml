# python train.py trainer.max_epochs=100 trainer.gradient_clip_val=1    (any argument of Lightning's Trainer)
max_epochs: 50
precision: auto # 32-true, bf16-mixed, 16-mixed, 64-true, or auto: bf16-mixed on a CPU that has bfloat16
