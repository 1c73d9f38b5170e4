# actrec train labels.csv
_target_: actrec.datasets.table.Table
root: ${oc.env:ACTREC_DATA,data}/table.csv
videos: null # the folder that the table's paths start from; null: the table's own
split: auto # a number, all, or auto: all for up to 500 videos, and otherwise 1
rate: null # the videos' true frames a second; null: what their files state
encoding: utf-8 # of a text table, such as cp1252 or utf-16
sheet: null # of a workbook; null: the one that holds a table
time_unit: null # seconds, milliseconds, minutes or frames, where a heading does not say; null: seconds
columns: # each one's heading; null: found by its usual names; false: there is none
  path: null
  label: null
  group: null
  split: null
  start: null
  end: null
  duration: null
  rate: null
