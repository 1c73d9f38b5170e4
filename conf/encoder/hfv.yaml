# python train.py features=resnet50 encoder=hfv
_target_: actrec.encoders.rvlad.HFV
llc_weight: auto # a number, or auto: chosen on validation videos
n_neighbors: 5
beta: 0.2
residual: scalar # or codeword
codebook: agglomerative # global, class_specific or agglomerative
n_words: ${codebook_words}
words_per_class: 2
n_iterations: 25
n_samples: 100000
normalization: l2 # l1, l2, power, power_l1 or power_l2
