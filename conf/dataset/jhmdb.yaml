# python train.py dataset=jhmdb dataset.root=DIR
_target_: actrec.datasets.hmdb.JHMDB
root: ${oc.env:ACTREC_DATA,data}/jhmdb
split: 1 # a number, or all
