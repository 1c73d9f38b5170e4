# python extract.py features=idt_mifs  (DAFS's strides, without mirroring)
defaults:
  - idt@extractor
  - _self_

_target_: actrec.features.dafs.DAFS
extractor:
  skip_finest_from: 200
  budget: 5500
strides: [1, 2, 3, 4]
transforms: []
mirror: false
