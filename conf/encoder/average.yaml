# python train.py features=resnet50 encoder=average
_target_: actrec.encoders.average.Average
normalization: l2
