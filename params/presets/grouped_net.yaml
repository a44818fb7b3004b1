# GroupedNet, laid over common.yaml. Choosing another encoder drops the sizes of `learned`.

smoke:
  options:
    encoder: crops
    aligner: 4
    image_size: 40
    windows: 6
    filters: 2
    width: 8
    objects: 2
    row_features: 8
    hidden: 32

cpu:
  optimizer: soap
  lr: 1.0e-2
  steps: 6000
  epochs: 30
  val_every: 1000
  options: &learned
    encoder: crops
    aligner: 32
    object_groups: 6
    place_features: 2
    place_groups: 36
    group_size: 2
    reasoner_width: 96
    verdict_features: 16

long:  # the cpu recipe for 20,000 steps, which the rarest rules need. It stands whole
  per_layout: 10000
  supervision: answers
  optimizer: soap
  lr: 1.0e-2
  steps: 20000
  epochs: 40
  batch_size: 64
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid
  swap_rows: true
  val_every: 2000
  val_puzzles: 2800
  monitor: loss
  options: *learned

gpu:
  optimizer: soap
  lr: 1.0e-2
  options: *learned

paper:  # it has no paper: this is the usual protocol, 42,000 puzzles and answers alone
  epochs: 10
  patience: none
  batch_size: 64
  optimizer: soap
  lr: 1.0e-2
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid
  options: *learned
