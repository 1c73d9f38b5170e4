# actrec train DIR
_target_: actrec.datasets.folder.Folder
root: ${oc.env:ACTREC_DATA,data}/folder
split: auto # a number, all, or auto: all for up to 500 videos, and otherwise 1
folds: null # a number, or groups to leave each out in turn; null: up to 5
rate: null # the videos' true frames a second; null: what their files state
regions: null # rectangles to cut out, such as {left: [0, 0, 320, 240]}: x, y, width and height
