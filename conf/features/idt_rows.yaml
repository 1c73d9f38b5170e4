# python train.py features=idt_rows dataset=folder dataset.root=DIR  (the 2013 tool's output files, in place of videos)
_target_: actrec.features.dafs.DAFS
extractor:
  _target_: actrec.features.idt.rows.IDTRows
  length: 15
  cells: 2
  time_cells: 3
strides: [1]
mirror: auto
