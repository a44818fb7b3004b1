# GroupedNet with fixed ring filters: python -m rpmlib train -f params/grouped_net_rings.yaml
model: grouped_net
preset: cpu
optimizer: muon
lr: 1.2e-2
steps: 3000
epochs: 30
val_every: 400
options: {encoder: rings}
