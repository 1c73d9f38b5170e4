# @package _global_
# python train.py -m experiment=hybrid_fv_pca sweep=hybrid480 dataset=ucf101
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      classifier.batch_size: 128,256,512
      classifier.width: 512,1024,2048,4096
      classifier.depth: 1,2,3,4
      classifier.dropout: 0.0,0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8,0.9
