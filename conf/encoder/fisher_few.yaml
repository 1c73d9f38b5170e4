# python train.py encoder=fisher_few  (for few clips that differ only in their motion)
defaults:
  - fisher
  - _self_

em_from: 86
