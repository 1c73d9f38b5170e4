# python train.py experiment=hybrid_fv dataset=ucf101
defaults:
  - _self_
  - dataset: demo
  - features: idt_dafs
  - encoder: fisher
  - classifier: hybrid_pca
  - trainer: default
  - logger: wandb
  - experiment: hybrid_fv_pca
  - sweep: null
  - override hydra/sweeper: actrec
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

output_dir: outputs/${now:%Y-%m-%d_%H-%M-%S_%f}
cache_dir: cache
cache_precision: auto # uint4, uint8 or float32; auto: uint4 for DAFS, and otherwise uint8
cache_descriptors: auto # false: encode while extracting, and store only the vectors; auto: if the disk is too small
boxes_dir: null # a folder of .bb files, to keep people out of the camera's motion
train_per_class: null # a number: train on only so many videos of each class
descriptions: null # a file with lines `class: sentence`, which experiment=fusion reads in place of those names
learning_curve: false # true: also report the score from 1, 2, 4... videos a class
codebook_words: 200 # the global codebook's size, for the encoders that use the agglomerative one
decoder: pyav # or decord
workers: null # null: one for each core
shards: null # the jobs of a multirun at once; null: 1, or with another launcher its n_jobs, or 4
seed: 0
device: auto # auto, cpu, cuda or cuda:N

fuse: {} # further pairs of features and encoder, by name: see experiment/fusion.yaml

temporal: # the model of timelines, for a table with times
  _target_: actrec.temporal.model.TemporalModel
  cell_seconds: null # null: 0.2, or less where bouts are brief
  axes: 256
  width: 64
  layers: 6
  dropout: 0.3
  input_dropout: 0.4
  learning_rate: 0.003
  epochs: 20

end_to_end: null # see experiment/hybrid_fv_e2e.yaml

transfer:
  model: null # an earlier run's model folder
  reuse: null # encoder, reduction or hidden

hydra:
  run:
    dir: .
  sweep:
    dir: ${output_dir}
    subdir: ${oc.select:shard.folder,${hydra.job.num}}
  output_subdir: null
  help:
    app_name: actrec
    template: |-
      actrec: action recognition from little data.

        actrec check FOLDER_OR_TABLE
        actrec train FOLDER_OR_TABLE
        actrec train experiment=hybrid_fv dataset=ucf101 dataset.root=DIR
        actrec train -m experiment=hybrid_fv_pca sweep=hybrid480 dataset=ucf101
        actrec extract features=idt dataset=ucf101 workers=8

      `actrec --help` lists the other commands. In a checkout, train.py and extract.py do the same.

      Choose with group=option:

      $APP_CONFIG_GROUPS
      Override with key=value:

      $CONFIG
