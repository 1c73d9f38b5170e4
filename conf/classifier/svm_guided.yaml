# python train.py features=xclip encoder=average classifier=svm_guided
_target_: actrec.classifiers.guided.GuidedSVM
C: [100, 10, 1] # the best on validation videos is taken
names: true # start from what a backbone reads in the classes' names
