# python extract.py features=timm features.name=convnext_tiny.fb_in1k
_target_: actrec.features.deep.image.TimmModel
name: resnet50.a1_in1k
weights: null # a file, or null to download the published one
step: 4 # frames between windows
squeeze: false # true: squeeze frames to a square, not crop them
own_framing: true # crop, squeeze or pad frames as timm says for these weights; false: crop a square
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
