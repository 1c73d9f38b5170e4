# python extract.py features=idt_dafs
defaults:
  - idt@extractor
  - _self_

_target_: actrec.features.dafs.DAFS
extractor:
  skip_finest_from: 200
  budget: 5500
strides: [1, 2, 3, 4]
transforms: [] # such as [{_target_: actrec.features.transforms.Zoom, factor: 1.25}]
mirror: auto # true, false, or auto: on for published data sets, otherwise chosen on validation videos
