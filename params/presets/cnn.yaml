# The CNN, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 48, width: 8, hidden: 32}

cpu:
  shuffle_candidates: true
  options: {width: 64, hidden: 256, dropout: 0}

gpu:
  shuffle_candidates: true

paper:
  lr: 1.0e-4
  patience: none
