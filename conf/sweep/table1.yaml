# @package _global_
# python train.py -m experiment=hfv_resnext sweep=table1 dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      encoder: average,vq,soft,vlad,fisher_plain,rvlad,hfv_equal,hfv
