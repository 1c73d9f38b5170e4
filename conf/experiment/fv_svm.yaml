# @package _global_
# python train.py experiment=fv_svm
defaults:
  - override /features: idt_dafs
  - override /encoder: fisher
  - override /classifier: svm
