title: Does ARR's attention do anything?
model: hcv_arr
dataset: raven_fair
seeds: [0, 1, 2]
presets:
  cpu: {epochs: 2, val_every: 700, test_puzzles: 2800}
rows:
  learned q: {published: HCV-ARR}
  redrawn q: {options: {reasoner: redrawn}}  # as in the authors' release
  plain mean: {options: {reasoner: mean}}
  frozen q: {freeze: arr}  # it keeps its first values
