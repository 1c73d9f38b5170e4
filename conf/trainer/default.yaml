# python train.py trainer.max_epochs=100
max_epochs: 50
precision: 32-true # or bf16-mixed
