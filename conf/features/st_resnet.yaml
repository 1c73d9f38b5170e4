# python extract.py features=st_resnet
_target_: actrec.features.deep.stresnet.STResNet
weights: timm/resnet50.a1_in1k
step: 16 # frames between windows
squeeze: false # true: squeeze frames to a square, not crop them
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
finetune: true
tuning:
  max_epochs: 10
  patience: 3
  batch_size: 8
  learning_rate: 0.001
  head_learning_rate: 0.01
  momentum: 0.9
  weight_decay: 1.0e-5
  min_scale: 0.75
