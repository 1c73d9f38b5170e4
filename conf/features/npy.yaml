# actrec train DIR features=npy encoder=average
_target_: actrec.features.npy.NpyFeatures
size: null # the features in a row; null: the first training file's
