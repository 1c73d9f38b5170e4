# python train.py classifier=svm_gaussian
_target_: actrec.classifiers.svm.GaussianSVM
C: 100
gamma: [0.0625, 0.125, 0.25, 0.5, 1, 2]
