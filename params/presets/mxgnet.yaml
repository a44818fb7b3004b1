# MXGNet, laid over common.yaml. Options that are left out have the release's values.

smoke:
  shuffle_candidates: true
  options: {image_size: 32, width: 4, hidden: 32, shared_edges: true}

cpu:
  shuffle_candidates: true
  options: {image_size: 32, width: 8, hidden: 128, dropout: 0, shared_edges: true}

gpu:
  shuffle_candidates: true
  options: {shared_edges: true}

paper:
  options: {shared_edges: true}
  shuffle_candidates: true
  optimizer: radam
  lr: 1.0e-4
  batch_size: 64
  swap_rows: true
