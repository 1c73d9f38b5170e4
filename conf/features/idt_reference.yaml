# python extract.py features=idt_reference  (the 2013 tool's method, without SURF)
_target_: actrec.features.idt.IDT
length: 15
spacing: 5
window: 32
cells: 2
time_cells: 3
max_levels: 8
seed_every: 1
homography: reference
compensation: warp
rough_levels: 0
skip_finest_from: null
octaves: false
per_frame: null
budget: null
