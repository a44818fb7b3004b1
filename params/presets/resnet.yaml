# The ResNet, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 40, width: 4, blocks: 1, hidden: 32}

cpu:
  shuffle_candidates: true
  options: {image_size: 80, width: 32, blocks: 1, hidden: 256, dropout: 0}

gpu:
  shuffle_candidates: true

paper:
  lr: 1.0e-4
  patience: none
