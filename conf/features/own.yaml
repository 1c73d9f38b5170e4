# python train.py features=own features._target_=mine.Net    (and +features.NAME=VALUE for its arguments)
_target_: ???
