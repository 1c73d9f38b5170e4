# python extract.py features=siglip2
_target_: actrec.features.deep.siglip.SigLIP
weights: google/siglip2-base-patch16-224 # on Hugging Face, or a folder
step: 48 # frames between windows
squeeze: true # false: crop frames to a square, not squeeze them
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
