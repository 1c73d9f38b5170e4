# @package _global_
# python train.py -m experiment=hfv_resnext sweep=beta dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder.beta: 0.001,0.01,0.05,0.1,0.2,0.5,1.0
