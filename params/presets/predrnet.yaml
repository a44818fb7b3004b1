# PredRNet, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 4, depth: 1, blocks: 1, pooled: 64, hidden: 32}

cpu:
  options: {image_size: 48, width: 16, depth: 1, blocks: 2, pooled: 432, hidden: 128, dropout: 0}

gpu: {}

paper:
  loss: bce
  weight_decay: 1.0e-5
  batch_size: 128
  epochs: 100
  patience: none
  augment: mirror
