# python train.py classifier=best
defaults:
  - svm@candidates.svm
  - hybrid_pca@candidates.hybrid_pca
  - _self_

_target_: actrec.classifiers.best.BestClassifier
