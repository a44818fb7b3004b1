# SteerableARR, laid over common.yaml.

smoke:
  options:
    image_size: 32
    filters: 2
    filtered_patches: true
    widths: [8, 8, 8]
    head_width: 8
    objects: [2, 1]
    panel_groups: 4

cpu:
  optimizer: soap
  lr: 4.0e-3
  steps: 2800
  epochs: 30
  options: &small
    filters: 8
    filtered_patches: true
    widths: [32, 32, 32]
    blocks: 1
    window: 3
    mlp_ratio: 1
    objects: [6, 4]
    columns: false

long:  # maps twice as fine, and windows that shift. common.yaml lacks it, so it stands whole
  per_layout: 10000
  supervision: answers
  optimizer: soap
  lr: 4.0e-3
  steps: 5000
  epochs: 30
  batch_size: 48
  beta2: 0.98
  weight_decay: 0.03
  schedule: trapezoid
  swap_rows: true
  val_every: 400
  val_puzzles: 1400
  options:
    <<: *small
    cells: 12
    patch: 6
    filtered_patches: false
    blocks: 2

gpu:  # the cpu recipe, wider and for longer
  optimizer: soap
  lr: 4.0e-3
  options: &wide
    <<: *small
    filters: 16
    widths: [64, 64, 64]
    head_width: 32
    blocks: 2
    mlp_ratio: 2

paper:  # it has no paper, so this is the common protocol at the size of gpu
  options: *wide
