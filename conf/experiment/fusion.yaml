# @package _global_
# python train.py experiment=fusion
# In place of X-CLIP: features@fuse.backbone.features=resnet50
# Without SigLIP 2:   ~fuse.siglip2
# One more pair:      +features@fuse.NAME.features=vjepa2 +encoder@fuse.NAME.encoder=average
defaults:
  - /features@fuse.backbone.features: xclip
  - /encoder@fuse.backbone.encoder: average
  - /features@fuse.siglip2.features: siglip2
  - /encoder@fuse.siglip2.encoder: average
  - override /features: idt_dafs
  - override /encoder: fisher_few
  - override /classifier: svm_guided
