title: GroupedNet on the three datasets
model: grouped_net
options: {encoder: rings}
seeds: [0, 1, 2]
presets:
  cpu: {supervision: rules, optimizer: muon, lr: 1.2e-2, steps: 3000, epochs: 30, val_every: 400}
rows:
  I-RAVEN: {dataset: iraven}
  RAVEN: {dataset: raven}
  RAVEN-FAIR: {dataset: raven_fair}
