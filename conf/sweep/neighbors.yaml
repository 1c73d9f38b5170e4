# @package _global_
# python train.py -m experiment=hfv_resnext sweep=neighbors dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder.n_neighbors: range(1,11)
