# SCL, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 4, groups: 2, expert_width: 16, hidden: 32}

cpu:
  options: {image_size: 48, groups: 6, expert_width: 32}

gpu: {}

paper:
  optimizer: adamw
  lr: 5.0e-3
  weight_decay: 0.01
  batch_size: 128
  patience: none
