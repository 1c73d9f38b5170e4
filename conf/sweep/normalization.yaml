# @package _global_
# python train.py -m experiment=hfv_resnext sweep=normalization dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder.normalization: l1,l2,power,power_l1,power_l2
