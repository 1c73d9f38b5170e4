# python train.py dataset=demo_recordings  (synthetic recordings and their table, drawn on first use)
_target_: actrec.datasets.demo.DemoRecordings
root: ${oc.env:ACTREC_DATA,data}/demo_recordings/labels.csv
gaps: background
