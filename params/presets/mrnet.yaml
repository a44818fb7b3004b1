# MRNet, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 4, features: 16}

cpu:
  options: {image_size: 40, width: 16, features: 32, columns: false, lines: pointwise}

gpu: {}

paper:
  weight_decay: 1.0e-5
