# python train.py logger=csv
_target_: actrec.evaluation.loggers.FileTracker
format: csv
