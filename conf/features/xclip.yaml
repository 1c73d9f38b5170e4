# python extract.py features=xclip
_target_: actrec.features.deep.xclip.XCLIP
weights: microsoft/xclip-base-patch32 # on Hugging Face, or a folder
step: 32 # frames between windows
squeeze: false # true: squeeze frames to a square, not crop them
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
