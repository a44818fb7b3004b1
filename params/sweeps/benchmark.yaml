title: Every solver, side by side
grid:
  dataset: [iraven, raven]
presets:
  cpu:
    test_puzzles: 2800
    search: {lr: [1.0e-3, 4.0e-3, 1.6e-2], share: 0.2}
    budget:
      means: >-
        about five minutes of one core each,
        which ranks how fast models learn, not how well they end up
      steps:  # for the machine of docs/benchmark.md. Any other row is timed against the first
        HCV-ARR: 1400
        ViTCN: 1500
        GroupedNet: 3900
        RuleNet: 5400
        LSTM: 2700
        CNN: 3100
        ResNet: 1900
        WReN: 1800
        CoPINet: 2300
        LEN: 1800
        MXGNet: 1200
        Rel-Base: 1600
        Rel-AIR: 910
        SRAN: 910
        DCNet: 1500
        MRNet: 1800
        SCL: 1400
        PredRNet: 940
        PoNG: 840
  paper:
    budget: {means: each trained as long as its own protocol says}
rows:
  HCV-ARR:
    model: hcv_arr
    published: [HCV-ARR, HCV-ARR (no contrast)]
    presets:
      cpu:  # like the baselines: untied layers at a small size, and the common recipe
        optimizer: muon
        batch_size: 64
        row_weight: 0
        options:
          {patch: 20, widths: [48, 96, 192], inner_widths: none, activation: relu, merging: linear,
          head_width: 24, mlp_ratio: 2, lines: pointwise, readout: flat, stage_features: 128,
          hidden: [256]}
  ViTCN: {model: vitcn, published: ViTCN}
  GroupedNet:
    model: grouped_net
    presets:
      cpu: {options: {encoder: rings}, optimizer: muon, val_every: 400}  # its fixed filters
  RuleNet: {model: rule_net}
  LSTM: {model: lstm, published: LSTM}
  CNN: {model: cnn, published: CNN}
  ResNet: {model: resnet, published: ResNet}
  WReN: {model: wren, published: WReN}
  CoPINet: {model: copinet, published: CoPINet}
  LEN: {model: len, published: [LEN, LEN (contrast)]}
  MXGNet: {model: mxgnet}
  Rel-Base: {model: rel_base, published: Rel-Base}
  Rel-AIR: {model: rel_air, published: Rel-AIR (contrast)}
  SRAN: {model: sran, published: [SRAN, SRAN (no contrast)]}
  DCNet: {model: dcnet, published: [DCNet, DCNet (contrast)]}
  MRNet: {model: mrnet, published: [MRNet, MRNet (no contrast)]}
  SCL: {model: scl, published: SCL}
  PredRNet: {model: predrnet, published: PredRNet}
  PoNG: {model: pong}
