title: GroupedNet on A-I-RAVEN's single-attribute regimes
model: grouped_net
options: {encoder: rings}
presets:
  cpu: {supervision: rules, test_puzzles: 2800, optimizer: muon, lr: 1.2e-2, steps: 3000,
    epochs: 30, val_every: 400}
rows:
  Color: {dataset: airaven_color}
  Size: {dataset: airaven_size}
  Type: {dataset: airaven_type}
  Position: {dataset: airaven_position}
