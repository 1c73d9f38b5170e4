# python train.py dataset=ucf101 dataset.root=DIR
_target_: actrec.datasets.ucf101.UCF101
root: ${oc.env:ACTREC_DATA,data}/ucf101
split: 1 # a number, or all
