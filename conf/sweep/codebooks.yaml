# @package _global_
# python train.py -m experiment=hfv_resnext sweep=codebooks dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder.codebook: global,class_specific,agglomerative
