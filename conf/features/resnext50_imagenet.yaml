# python extract.py features=resnext50_imagenet  (2D weights, inflated)
defaults:
  - resnext101
  - _self_

weights: timm/resnext50_32x4d.a1h_in1k
depth: 50
pretraining: imagenet
