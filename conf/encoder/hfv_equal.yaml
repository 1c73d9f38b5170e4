# python train.py features=resnet50 encoder=hfv_equal
defaults:
  - hfv
  - _self_

llc_weight: 1.0
