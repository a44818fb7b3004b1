# CoPINet, laid over common.yaml. Options that are left out have the release's values.

smoke:
  loss: bce
  options: {image_size: 16, width: 8}

cpu:
  loss: bce
  options: {image_size: 40, width: 16, kernel: 1, residual: false}

gpu:
  loss: bce

paper:
  loss: bce
  patience: none
