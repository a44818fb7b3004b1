title: I-RAVEN-Mesh, from answers alone
dataset: iraven_mesh
preset: cpu  # the sizes of the reference weights
presets:
  cpu: {steps: 1000, val_every: 500, val_puzzles: 700, test_puzzles: 1400}
rows:
  GroupedNet: {model: grouped_net}
  SteerableARR: {model: steerable_arr}
  SCL: {model: scl}
  GroupedNet after I-RAVEN: {model: grouped_net, init: outputs/reference/grouped_net_learned}
  SteerableARR after I-RAVEN: {model: steerable_arr, init: outputs/reference/steerable_arr}
