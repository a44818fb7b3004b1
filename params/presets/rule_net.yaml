# RuleNet, laid over common.yaml.

smoke:
  options: {image_size: 40, windows: 6, filters: 2, width: 8, looks: 3, places: 2}

cpu:
  optimizer: soap
  lr: 1.0e-2
  steps: 2000
  val_every: 500

gpu:
  optimizer: soap
  lr: 1.0e-2

paper:  # it has no paper: this is the usual protocol, 42,000 puzzles and answers alone
  epochs: 10
  patience: none
  batch_size: 64
  optimizer: soap
  lr: 1.0e-2
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid
