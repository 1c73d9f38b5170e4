# python train.py dataset=folder dataset.root=DIR
_target_: actrec.datasets.folder.Folder
root: ${oc.env:ACTREC_DATA,data}/folder
split: 1 # a number, or all
