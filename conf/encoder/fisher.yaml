# python train.py encoder=fisher
_target_: actrec.encoders.fisher.FisherEncoder
n_components: 256
n_iterations: 10
n_samples: 256000
pca_fraction: 0.5
sta: true
double_norm: true
pyramid: false
spatial: false
spherical: false
exact: false # true: keep these settings, however few descriptors a video has
em_from: 0 # with fewer training videos, the Gaussians stay on sampled descriptors
