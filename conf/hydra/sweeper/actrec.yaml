# python train.py -m classifier.width=512,1024
_target_: hydra_plugins.actrec_sweeper.ActrecSweeper
max_batch_size: null
params: null
