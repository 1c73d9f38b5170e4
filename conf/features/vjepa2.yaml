# python extract.py features=vjepa2
_target_: actrec.features.deep.vjepa.VJEPA2
weights: facebook/vjepa2-vitl-fpc16-256-ssv2 # on Hugging Face, or a folder
size: 128 # pixels; the weights were trained at 256
step: 64 # frames between windows
squeeze: false # true: squeeze frames to a square, not crop them
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
