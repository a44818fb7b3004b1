# WReN, laid over common.yaml. Options that are left out have the release's values.
# It trains in fp32: in bf16, the sum over the context's 64 pairs drowns a candidate's 16.

smoke:
  options: {image_size: 32, width: 8, hidden: 32, dropout: 0}

cpu:
  precision: fp32
  options: {image_size: 48, width: 16, hidden: 48, dropout: 0}

gpu:
  precision: fp32

paper:
  precision: fp32
  lr: 1.0e-4
  supervision: rules
  rule_weight: 10
