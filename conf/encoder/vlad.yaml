# python train.py features=resnet50 encoder=vlad
_target_: actrec.encoders.words.VLAD
codebook: global # global, class_specific or agglomerative
n_words: 256
words_per_class: 2
n_iterations: 25
n_samples: 100000
normalization: l2 # l1, l2, power, power_l1 or power_l2
intra: true # each word's part at unit length
exact: false # true: keep n_words, however few descriptors a video has
