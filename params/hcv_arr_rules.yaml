# HCV-ARR with untied layers around ARR, at a small size, with rule labels: outputs/reference/hcv_arr_rules.
# python -m rpmlib train -f params/hcv_arr_rules.yaml
preset: cpu
steps: 3000
epochs: 30
supervision: rules
optimizer: muon
lr: 3.0e-3
batch_size: 64
row_weight: 0
options: {patch: 20, widths: [48, 96, 192], inner_widths: none, activation: relu, merging: linear,
  head_width: 24, mlp_ratio: 2, lines: pointwise, readout: flat, stage_features: 128,
  hidden: [256]}
