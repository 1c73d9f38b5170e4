# python train.py classifier=svm
_target_: actrec.classifiers.svm.LinearSVM
C: 100
