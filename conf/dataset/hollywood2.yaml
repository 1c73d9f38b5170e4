# python train.py dataset=hollywood2 dataset.root=DIR
_target_: actrec.datasets.hollywood2.Hollywood2
root: ${oc.env:ACTREC_DATA,data}/hollywood2
split: 1
