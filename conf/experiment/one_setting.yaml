# @package _global_
# python train.py experiment=one_setting  (for few clips that differ only in their motion)
defaults:
  - override /features: idt_dafs
  - override /encoder: fisher_few
  - override /classifier: svm_guided
