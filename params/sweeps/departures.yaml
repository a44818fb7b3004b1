title: What each of SteerableARR's departures from HCV-ARR is worth
model: steerable_arr
dataset: raven_fair
preset: cpu
epochs: 2
val_every: 700
test_puzzles: 2800
rows:
  compact:
  the paper's parts:
    model: hcv_arr
    lr: 4.0e-3
    batch_size: 64
    row_weight: 0
    options:
      {patch: 20, widths: [48, 96, 192], inner_widths: none, activation: relu, merging: linear,
      head_width: 24, mlp_ratio: 2, lines: pointwise, readout: flat, stage_features: 128,
      hidden: [256]}
  ordinary convolutions: {options: {filters: 0, filtered_patches: false, patch: 16}}
  Adam and BCE: {optimizer: adam, lr: 1.0e-3, weight_decay: 1.0e-5, schedule: constant, loss: bce}
  one pool a stage: {options: {objects: [1]}}
  groups of six: {options: {group_size: 6}}
  columns too: {options: {columns: true}}
