# python train.py dataset=hmdb51 dataset.root=DIR dataset.split=all
_target_: actrec.datasets.hmdb.HMDB51
root: ${oc.env:ACTREC_DATA,data}/hmdb51
split: 1 # a number, or all
