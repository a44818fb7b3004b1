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
  options:
    patch: 20
    widths: [48, 96, 192]
    head_width: 24
    blocks: 1
    window: 4
    mlp_ratio: 2
    columns: false
    lines: pointwise
    readout: flat
    hidden: [256]
    dropout: 0
    channel_dropout: 0
    drop_path: 0

gpu:
  options:
    dropout: 0.1
    channel_dropout: 0
    drop_path: 0.1

paper:
  loss: bce
  weight_decay: 1.0e-5
