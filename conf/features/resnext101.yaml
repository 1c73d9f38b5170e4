# python extract.py features=resnext101 features.weights=FILE
_target_: actrec.features.deep.resnext.ResNeXt3D
weights: ${oc.env:ACTREC_DATA,data}/resnext-101-64f-kinetics.pth
depth: 101
pretraining: kinetics
step: 16 # frames between windows
squeeze: false # true: squeeze frames to a square, not crop them
dtype: auto # float32, bfloat16, or auto: bfloat16 where the hardware has it
cells: false # true: a descriptor for each cell and time step of the last map
finetune: true
tuning:
  max_epochs: 30
  patience: 3
  batch_size: 8
  learning_rate: 0.001
  head_learning_rate: 0.01
  momentum: 0.9
  weight_decay: 1.0e-5
  min_scale: 0.5
