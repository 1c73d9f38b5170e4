# python train.py logger.mode=online
_target_: actrec.evaluation.tracking.WandbTracker
mode: offline # offline, online or disabled
project: actrec
entity: null
name: null
