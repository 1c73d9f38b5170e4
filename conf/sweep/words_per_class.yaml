# @package _global_
# python train.py -m experiment=hfv_resnext sweep=words_per_class dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder.words_per_class: 1,2,3,4,5,8
