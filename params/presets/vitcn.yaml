# ViTCN, laid over common.yaml. Options that are left out have the paper's values.

smoke:
  loss: bce
  options:
    image_size: 32
    width: 8
    blocks: 1
    heads: 2

cpu:
  steps: 4000
  epochs: 30
  loss: bce
  options:
    image_size: 80
    patch: 10
    width: 32
    blocks: 1
    heads: 2
    mlp_ratio: 2
    kernel: 1
    residual: false

gpu:
  loss: bce

paper:
  loss: ce  # as its experiments section says; its equation 5 is bce
  optimizer: adamw
  lr: 1.0e-4
  weight_decay: 0.01  # not given: AdamW's default
  schedule: halving
  halve_every: 20
  monitor: loss
