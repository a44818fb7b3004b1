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
  lr: 6.0e-3
  steps: 3400
  epochs: 30
  batch_size: 48
  row_weight: 1.2
  options:
    compact: true
    patch: 16
    widths: [48, 64, 96]
    blocks: 1
    window: 3
    mlp_ratio: 1
    columns: false

gpu:  # the same recipe, wider and for longer
  optimizer: soap
  lr: 6.0e-3
  row_weight: 1.2
  options:
    compact: true
    patch: 16
    widths: [96, 128, 192]
    head_width: 32
    window: 3
    mlp_ratio: 2
    columns: false

paper:
  loss: bce
  weight_decay: 1.0e-5
