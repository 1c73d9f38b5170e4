# python train.py dataset=kth dataset.root=DIR
_target_: actrec.datasets.kth.KTH
root: ${oc.env:ACTREC_DATA,data}/kth
split: 1
