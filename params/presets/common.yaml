# What each preset means for every model, your own included. A registered model's own file,
# beside this one, is laid over it. docs/training.md explains each setting.

smoke:  # seconds: shows that everything runs, and learns nothing
  per_layout: 20
  supervision: answers
  steps: 12
  batch_size: 8
  lr: 3.0e-3
  schedule: trapezoid
  val_every: 4
  precision: fp32

cpu:  # about ten minutes on two cores
  per_layout: 10000
  supervision: answers
  steps: 3000
  epochs: 30  # ends a run on a small dataset sooner
  batch_size: 64
  optimizer: muon
  lr: 3.0e-3
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid
  swap_rows: true
  val_every: 400
  val_puzzles: 1400

gpu:  # the cpu recipe, for full-size models and longer
  per_layout: 10000
  supervision: answers
  steps: 10000
  epochs: 60
  batch_size: 128
  optimizer: muon
  lr: 2.0e-3
  beta2: 0.98
  weight_decay: 0.05
  schedule: trapezoid
  swap_rows: true
  val_every: 500

paper:  # the protocol that most published solvers share
  per_layout: 10000
  supervision: answers
  epochs: 200
  patience: 20
  batch_size: 32
  optimizer: adam
  lr: 1.0e-3
