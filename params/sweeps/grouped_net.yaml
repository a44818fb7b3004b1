title: GroupedNet on the three datasets
model: grouped_net
seeds: [0, 1, 2]
presets:
  cpu: {supervision: rules}
rows:
  I-RAVEN: {dataset: iraven}
  RAVEN: {dataset: raven}
  RAVEN-FAIR: {dataset: raven_fair}
