# python train.py features=resnet50 encoder=soft
_target_: actrec.encoders.words.SoftAssignment
beta: 1.0
codebook: agglomerative # global, class_specific or agglomerative
n_words: ${codebook_words}
words_per_class: 2
n_iterations: 25
n_samples: 100000
normalization: l2 # l1, l2, power, power_l1 or power_l2
