title: I-RAVEN-Mesh, from answers alone
dataset: iraven_mesh
preset: cpu  # the sizes of the reference weights
presets:
  cpu: {steps: 1000, val_every: 500, val_puzzles: 700, test_puzzles: 1400}
rows:
  GroupedNet: {model: grouped_net}
  HCV-ARR: {model: hcv_arr}
  SCL: {model: scl}
  GroupedNet after I-RAVEN: {model: grouped_net, init: outputs/reference/grouped_net_learned}
  HCV-ARR after I-RAVEN: {model: hcv_arr, init: outputs/reference/hcv_arr}
