# WReN, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 8, hidden: 32, dropout: 0}

cpu:
  supervision: answers
  options: {width: 16, hidden: 64, dropout: 0}

gpu:
  supervision: answers

paper:
  lr: 1.0e-4
  supervision: rules
  rule_weight: 10
