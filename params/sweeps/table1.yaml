title: HCV-ARR's Table 1, encoders and reasoners
model: hcv_arr
dataset: raven_fair
seeds: [0, 1, 2]
presets:
  cpu: {epochs: 2, val_every: 700, test_puzzles: 2800}
rows:
  HCV-ARR: {published: HCV-ARR}
  # The paper's baseline is MRNet itself. This row has its two ideas, at HCV-ARR's sizes.
  Conv+DIST3: {options: {encoder: conv, reasoner: dist3}, published: MRNet}
  HCV+scalar: {options: {reasoner: scalar}, published: TSCNN (ablation)}
  HCV+DIST3: {options: {reasoner: dist3}, published: HCV (ablation)}
  Conv+ARR: {options: {encoder: conv}, published: Conv+ARR (ablation)}
  ViT+ARR: {options: {encoder: vit}, published: ViT+ARR (ablation)}
