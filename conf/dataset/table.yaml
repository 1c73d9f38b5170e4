# actrec train labels.csv
_target_: actrec.datasets.table.Table
root: ${oc.env:ACTREC_DATA,data}/table.csv
videos: null # the folder that the table's paths start from; null: the table's own
gaps: background # or ignore: what time without an annotation is
cut: false # true: train on the segments as clips, and learn no timeline
folds: null # a number, or groups to leave each out in turn; null: up to 5
split: auto # a number, all, or auto: all for up to 500 videos, and otherwise 1
rate: null # the videos' true frames a second; null: what their files state
regions: null # rectangles to cut out, such as {left: [0, 0, 320, 240]}: x, y, width and height
encoding: utf-8 # of a text table, such as cp1252 or utf-16
sheet: null # of a workbook; null: the one that holds a table
time_unit: null # seconds, milliseconds, minutes or frames, where a heading does not say; null: seconds
annotation_rate: null # at which Label Studio, or a row for each frame, counts frames
point_seconds: null # the length of BORIS's point events; null: they are left out
class_from: null # value or tier, for ELAN; null: the tier where its values tell nothing
only: [] # the observations, tiers or annotators to read; []: all
columns: # each one's heading; null: found by its usual names; false: there is none
  path: null
  label: null
  group: null
  split: null
  start: null
  end: null
  duration: null
  rate: null
  region: null
