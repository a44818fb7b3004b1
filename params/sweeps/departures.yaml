title: What each departure of the compact HCV-ARR is worth
model: hcv_arr
dataset: raven_fair
preset: cpu
epochs: 2
val_every: 700
test_puzzles: 2800
rows:
  compact:
  the paper's parts:
    options: {compact: false, patch: 20, widths: [48, 96, 192],
      head_width: 24, window: 4, mlp_ratio: 2, lines: pointwise, readout: flat, hidden: [256],
      dropout: 0, channel_dropout: 0, drop_path: 0}
  ordinary convolutions: {options: {filters: 0, filtered_patches: false, patch: 16}}
  Adam and BCE: {optimizer: adam, lr: 1.0e-3, weight_decay: 1.0e-5, schedule: constant, loss: bce}
  one pool a stage: {options: {objects: [1]}}
  groups of six: {options: {group_size: 6}}
  columns too: {options: {columns: true}}
