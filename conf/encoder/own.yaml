# python train.py encoder=own encoder._target_=mine.MaxPool    (and +encoder.NAME=VALUE for its arguments)
_target_: ???
