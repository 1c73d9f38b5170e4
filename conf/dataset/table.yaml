# actrec train labels.csv
_target_: actrec.datasets.table.Table
root: ${oc.env:ACTREC_DATA,data}/table.csv
videos: null # the folder that the table's paths start from; null: the table's own
split: auto # a number, all, or auto: all for up to 500 videos, and otherwise 1
