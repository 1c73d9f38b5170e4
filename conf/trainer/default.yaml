# python train.py trainer.max_epochs=100
max_epochs: 50
precision: auto # 32-true, bf16-mixed, or auto: bf16-mixed on a CPU that has bfloat16
