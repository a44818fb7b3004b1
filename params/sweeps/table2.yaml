title: HCV-ARR's Table 2, depth
model: hcv_arr
dataset: raven_fair
seeds: [0, 1, 2]
presets:
  cpu: {epochs: 2, val_every: 700, test_puzzles: 2800}
rows:
  3 stages: {published: HCV-ARR}
  2 stages: {options: {stages: 2}, published: HCV-ARR (2 stages)}
  1 stage: {options: {stages: 1}, published: HCV-ARR (1 stage)}
