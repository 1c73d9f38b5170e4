# python train.py classifier=own classifier._target_=sklearn.linear_model.LogisticRegression    (and +classifier.NAME=VALUE for its arguments)
_target_: ???
