# GroupedNet, laid over common.yaml. It has one size, which is small already.

smoke:
  options:
    image_size: 40
    rings: 3
    width: 8
    objects: 2
    object_groups: 2
    place_groups: 2
    reasoner_width: 16
    row_features: 8
    hidden: 32

cpu:
  lr: 1.2e-2

gpu:
  lr: 1.2e-2

paper:  # it has no paper: this is the usual protocol, 42,000 puzzles and answers alone
  epochs: 10
  patience: none
  batch_size: 64
  optimizer: muon
  lr: 1.2e-2
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid

long:
  per_layout: 10000
  optimizer: soap
  lr: 1.0e-2
  steps: 2000
  batch_size: 64
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid
  swap_rows: true
  val_every: 1000
  val_puzzles: 1400
  options:
    encoder: crops
    aligner: 32
    vote: true
    object_groups: 6
    place_features: 2
    place_groups: 36
    group_size: 2
    reasoner_width: 96
    verdict_features: 16
