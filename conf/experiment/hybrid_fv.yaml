# @package _global_
# python train.py experiment=hybrid_fv
defaults:
  - override /features: idt_dafs
  - override /encoder: fisher
  - override /classifier: hybrid
