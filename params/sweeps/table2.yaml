title: HCV-ARR's Table 2, depth
model: hcv_arr
dataset: raven_fair
seeds: [0, 1, 2]
presets:
  cpu:  # one pass of params/hcv_arr_rules.yaml, which has the paper's own parts
    epochs: 1
    test_puzzles: 2800
    supervision: rules
    optimizer: muon
    lr: 3.0e-3
    batch_size: 64
    row_weight: 0
    options: {compact: false, patch: 20, widths: [48, 96, 192], head_width: 24, window: 4,
      mlp_ratio: 2, lines: pointwise, readout: flat, hidden: [256], dropout: 0,
      channel_dropout: 0, drop_path: 0}
rows:
  3 stages: {published: HCV-ARR}
  2 stages: {options: {stages: 2}, published: HCV-ARR (2 stages)}
  1 stage: {options: {stages: 1}, published: HCV-ARR (1 stage)}
