# @package _global_
# python train.py experiment=idt_baseline
defaults:
  - override /features: idt
  - override /encoder: fisher_plain
  - override /classifier: svm
