# DCNet, laid over common.yaml. Options that are left out have the release's values.

smoke:
  loss: bce
  options: {image_size: 32, width: 4}

cpu:
  loss: bce
  options: {image_size: 40, width: 16, dropout: 0}

gpu:
  loss: bce

paper:
  loss: bce
  epochs: 30
  patience: none
