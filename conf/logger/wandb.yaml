# python train.py logger.mode=online
_target_: actrec.evaluation.tracking.WandbTracker
mode: offline # offline, online or disabled
project: actrec
entity: null
name: null
group: null # a sweep's runs are otherwise grouped by the name of its output_dir
