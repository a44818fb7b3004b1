title: GroupedNet on A-I-RAVEN's single-attribute regimes
model: grouped_net
presets:
  cpu: {supervision: rules, test_puzzles: 2800}
rows:
  Color: {dataset: airaven_color}
  Size: {dataset: airaven_size}
  Type: {dataset: airaven_type}
  Position: {dataset: airaven_position}
