# @package _global_
# python train.py experiment=hybrid_fv_e2e
defaults:
  - override /features: idt_dafs
  - override /encoder: fisher
  - override /classifier: hybrid

end_to_end:
  max_epochs: 3
  learning_rate: 1.0e-4
  encoder_learning_rate: 1.0e-5
  batch_size: 32
  max_rows: 2048
