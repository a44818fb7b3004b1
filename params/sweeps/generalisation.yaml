title: A-I-RAVEN's ten regimes, from answers alone
grid:
  dataset: [airaven_color, airaven_size, airaven_type, airaven_position, airaven_color_size,
    airaven_color_type, airaven_size_type, airaven_color_progression, airaven_color_arithmetic,
    airaven_color_distribute_three]
presets:
  cpu: {steps: 1000, val_every: 500, val_puzzles: 700, test_puzzles: 1400}
rows:
  RuleNet:  # its steps take less than half the time of the others'
    model: rule_net
    presets:
      cpu: {steps: 2000}
  GroupedNet:  # nothing after the encoder is particular to a group, and each is one number
    model: grouped_net
    options: {vote: true, group_size: 1, place_groups: 24, aligner: 0}
  SteerableARR: {model: steerable_arr}
  SCL: {model: scl}
