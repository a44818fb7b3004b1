title: GroupedNet with its learned encoder, from answers alone
model: grouped_net
rows:
  I-RAVEN: {dataset: iraven}
  RAVEN-FAIR: {dataset: raven_fair}
  RAVEN: {dataset: raven}
