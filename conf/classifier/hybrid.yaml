# python train.py classifier=hybrid
_target_: actrec.classifiers.hybrid.HybridClassifier
reduction: supervised
span: true # false: the layer reads whole vectors, as in the paper
depth: 2
width: 512
dropout: 0.5
batch_size: 128
learning_rate: 0.001
n_models: 1 # 8 for the paper's bagging
seed: null # null: the run's
max_epochs: ${trainer.max_epochs}
precision: ${trainer.precision}
