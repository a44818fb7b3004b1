title: GroupedNet on the three datasets
model: grouped_net
supervision: rules
seeds: [0, 1, 2]
rows:
  I-RAVEN: {dataset: iraven}
  RAVEN: {dataset: raven}
  RAVEN-FAIR: {dataset: raven_fair}
