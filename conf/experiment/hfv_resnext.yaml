# @package _global_
# python train.py experiment=hfv_resnext
defaults:
  - override /features: resnext101
  - override /encoder: hfv
  - override /classifier: svm
