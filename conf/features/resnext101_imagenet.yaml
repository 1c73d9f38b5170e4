# python extract.py features=resnext101_imagenet  (2D weights, inflated)
defaults:
  - resnext101
  - _self_

weights: timm/resnext101_32x4d.gluon_in1k
depth: 101
pretraining: imagenet
