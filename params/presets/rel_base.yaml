# Rel-Base, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 8, kernel: 3, hidden: 32}

cpu:
  options: {image_size: 48, width: 16, kernel: 3, hidden: 128, dropout: 0, unit_dropout: 0}

gpu: {}

paper:
  lr: 3.0e-4
  epochs: 250
  patience: none
