title: HCV-ARR's Table 1, encoders and reasoners
model: hcv_arr
dataset: raven_fair
seeds: [0, 1, 2]
presets:
  cpu:  # one pass of params/hcv_arr_rules.yaml, which has the paper's own parts
    epochs: 1
    test_puzzles: 2800
    supervision: rules
    optimizer: muon
    lr: 3.0e-3
    batch_size: 64
    row_weight: 0
    options: {compact: false, patch: 20, widths: [48, 96, 192], head_width: 24, window: 4,
      mlp_ratio: 2, lines: pointwise, readout: flat, hidden: [256], dropout: 0,
      channel_dropout: 0, drop_path: 0}
rows:
  HCV-ARR: {published: HCV-ARR}
  # The paper's baseline is MRNet itself. This row has its two ideas, at HCV-ARR's sizes.
  Conv+DIST3: {options: {encoder: conv, reasoner: dist3}, published: MRNet}
  HCV+scalar: {options: {reasoner: scalar}, published: TSCNN (ablation)}
  HCV+DIST3: {options: {reasoner: dist3}, published: HCV (ablation)}
  Conv+ARR: {options: {encoder: conv}, published: Conv+ARR (ablation)}
  ViT+ARR: {options: {encoder: vit}, published: ViT+ARR (ablation)}
