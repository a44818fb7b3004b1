# HCV-ARR, laid over common.yaml. Options that are left out have the paper's values.

smoke:
  options:
    image_size: 32
    widths: [8, 16, 16]
    head_width: 8
    window: 4
    mlp_ratio: 2
    stage_features: 16
    hidden: [32, 16]

cpu:
  optimizer: soap
  lr: 7.0e-3
  row_weight: 1.2
  steps: 2500
  epochs: 30
  batch_size: 32
  options: &small
    patch: 10
    widths: [32, 48, 64]
    inner_widths: [24, 48, 64]
    activation: hardswish
    blocks: 1
    window: 4
    mlp_ratio: 1
    merging: dense
    columns: false
    lines: grouped
    stage_features: 32
    hidden: [64]
    dropout: 0
    channel_dropout: 0
    drop_path: 0

long:  # with the columns too. common.yaml lacks it, so it stands whole
  per_layout: 10000
  supervision: answers
  optimizer: soap
  lr: 5.0e-3
  row_weight: 1.2
  steps: 8400
  epochs: 30
  batch_size: 32
  beta2: 0.98
  weight_decay: 0.05
  schedule: trapezoid
  swap_rows: true
  val_every: 800
  val_puzzles: 1400
  options:
    <<: *small
    columns: true

gpu:  # the release's encoder at full size, under the reasoner and the recipe of long
  optimizer: soap
  lr: 3.0e-3
  row_weight: 1.2
  options:
    lines: grouped
    stage_features: 64
    dropout: 0
    channel_dropout: 0
    drop_path: 0.1

paper:
  loss: bce
  weight_decay: 1.0e-5
