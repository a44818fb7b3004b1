# LSTM, laid over common.yaml. Options that are left out have the release's values.

smoke:
  options: {image_size: 32, width: 4, hidden: 32}

cpu:
  shuffle_candidates: true
  options: {image_size: 48, width: 16, hidden: 128}

gpu:
  shuffle_candidates: true

paper:
  lr: 1.0e-4
  patience: none
