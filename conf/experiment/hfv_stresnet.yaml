# @package _global_
# python train.py experiment=hfv_stresnet
defaults:
  - override /features: st_resnet
  - override /encoder: hfv
  - override /classifier: svm

codebook_words: 150
