# The paper's own parts at a small size, with rule labels: outputs/reference/hcv_arr_rules.
# python -m rpmlib train -f params/hcv_arr_rules.yaml
preset: cpu
steps: 3000
epochs: 30
supervision: rules
optimizer: muon
lr: 3.0e-3
batch_size: 64
options: {compact: false, patch: 20, widths: [48, 96, 192],
  head_width: 24, window: 4, mlp_ratio: 2, lines: pointwise, readout: flat, hidden: [256],
  dropout: 0, channel_dropout: 0, drop_path: 0}
