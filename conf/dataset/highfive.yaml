# python train.py dataset=highfive dataset.root=DIR dataset.split=all
_target_: actrec.datasets.highfive.HighFive
root: ${oc.env:ACTREC_DATA,data}/highfive
split: 1 # a number, or all
