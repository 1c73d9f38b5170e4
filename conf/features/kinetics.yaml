# python extract.py features=kinetics features.name=slowfast_r50
_target_: actrec.features.deep.kinetics.KineticsModel
name: x3d_m
weights: null # a file, or null to download the published one
step: 32 # frames between windows
squeeze: false # true: squeeze frames to a square, not crop them
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
