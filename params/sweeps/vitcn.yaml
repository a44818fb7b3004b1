title: ViTCN's parts
model: vitcn
dataset: raven
seeds: [0, 1, 2]
presets:
  cpu: {epochs: 1, test_puzzles: 2800}
rows:
  ViTCN: {published: ViTCN}
  no contrast: {options: {contrast: false}}
  no inference: {options: {inference: false}}
  conv stem: {options: {encoder: conv}, published: CoPINet}  # which ViTCN then resembles
