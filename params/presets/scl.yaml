# SCL, laid over common.yaml. Options that are left out have the release's values.
# It trains in fp32: at the start, bf16 rounds away much of what tells the candidates apart.

smoke:
  options: {image_size: 32, width: 4, groups: 2, expert_width: 16, hidden: 32}

cpu:
  precision: fp32
  options: {image_size: 48, groups: 6, expert_width: 32}

gpu:
  precision: fp32

paper:
  precision: fp32
  optimizer: adamw
  lr: 5.0e-3
  weight_decay: 0.01
  batch_size: 128
  patience: none
