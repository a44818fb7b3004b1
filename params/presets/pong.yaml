# PoNG, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 8, kernel: 3, hidden: 32}

cpu:
  options: {image_size: 48, width: 16, kernel: 3}

gpu: {}

paper:
  supervision: rules
  rule_weight: 30  # the release's two rule heads have 25 and 5
  batch_size: 128
  epochs: 150
  monitor: loss
  patience: 15
