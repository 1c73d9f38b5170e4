# python extract.py features=resnet50  (frozen, frame by frame)
defaults:
  - timm
