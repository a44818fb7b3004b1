# LEN, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 8, hidden: 8}

cpu:
  shuffle_candidates: true
  options: {image_size: 48, width: 16, hidden: 24, dropout: 0}

gpu:
  shuffle_candidates: true

paper:
  optimizer: sgd
  lr: 1.0e-2
  momentum: 0.8
  weight_decay: 5.0e-4
  schedule: halving
  halve_every: 10
  halve_to: 0.2
