# python train.py classifier=svm_tuned
_target_: actrec.classifiers.svm.LinearSVM
C: [100, 1000, 10, 1, 0.1] # the first wins a tie
