# @package _global_
# python train.py -m experiment=hfv_resnext sweep=codebook_size dataset=hmdb51
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      codebook_words: 50,100,150,200,250,300,400,500
