# SRAN, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 16, width: 2, blocks: 1}

cpu:
  steps: 2000
  epochs: 30
  options: {image_size: 32, width: 8, blocks: 1, dropout: 0}

gpu: {}

paper:
  lr: 1.0e-4
  patience: none
  swap_rows: true
