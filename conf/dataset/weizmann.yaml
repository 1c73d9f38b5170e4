# python train.py dataset=weizmann dataset.root=DIR dataset.split=all
_target_: actrec.datasets.weizmann.Weizmann
root: ${oc.env:ACTREC_DATA,data}/weizmann
split: 1 # a number, or all
