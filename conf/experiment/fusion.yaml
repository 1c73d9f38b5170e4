# @package _global_
# python train.py experiment=fusion
# Another backbone: features@fuse.backbone.features=resnet50
# One more pair:    +features@fuse.NAME.features=resnet50 +encoder@fuse.NAME.encoder=rvlad
defaults:
  - /features@fuse.backbone.features: xclip
  - /encoder@fuse.backbone.encoder: average
  - override /features: idt_dafs
  - override /encoder: fisher
  - override /classifier: best
