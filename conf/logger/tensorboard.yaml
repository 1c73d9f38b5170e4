# python train.py logger=tensorboard
_target_: actrec.evaluation.loggers.FileTracker
format: tensorboard
