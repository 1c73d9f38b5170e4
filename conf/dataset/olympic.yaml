# python train.py dataset=olympic dataset.root=DIR
_target_: actrec.datasets.olympic.OlympicSports
root: ${oc.env:ACTREC_DATA,data}/olympic
split: 1
