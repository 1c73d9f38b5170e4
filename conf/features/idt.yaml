# python extract.py features=idt
_target_: actrec.features.idt.IDT
length: 15
spacing: 5
window: 32
cells: 2
time_cells: 3
max_levels: 8
seed_every: 1
homography: quick
compensation: subtract
rough_levels: 2
skip_finest_from: null # a short side from which the pyramid's finest level is left out; null: never
octaves: true # leave out every other level
per_frame: null # the most tracks to keep of those that end on one frame
budget: 12000 # about the most to keep of a video, at stride 1; null: all
