# python train.py  (synthetic videos, drawn into root on first use)
_target_: actrec.datasets.demo.Demo
root: ${oc.env:ACTREC_DATA,data}/demo
split: 1
