title: HCV-ARR's Table 5, contrast
model: hcv_arr
dataset: raven
seeds: [0, 1, 2]
presets:
  cpu: {epochs: 2, val_every: 700, test_puzzles: 2800}
rows:
  no contrast: {published: HCV-ARR (no contrast)}
  contrast: {options: {contrast: true}, published: HCV-ARR (contrast)}
