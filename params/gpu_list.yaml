# The sweeps that need a GPU, most telling first: python -m benchmarks.gpu_list
# An entry has a sweep's keys. `sweep` names a file to start from, and `workers` share one GPU.

headline:
  title: HCV-ARR's three headline figures, from the compact form
  preset: gpu
  model: hcv_arr
  workers: 3
  rows:
    I-RAVEN: {dataset: iraven}
    RAVEN-FAIR: {dataset: raven_fair}
    RAVEN: {dataset: raven}

vitcn_short:
  title: The full-size ViTCN, and what is left of it under a fair answer set
  preset: gpu
  model: vitcn
  steps: 3000
  val_puzzles: 1400
  workers: 2
  rows:
    RAVEN: {dataset: raven}
    I-RAVEN: {dataset: iraven}

paper_center:
  title: The full-size HCV-ARR on Center, with its paper's loss and optimiser
  preset: paper
  layouts: C
  epochs: 15
  rows:
    HCV-ARR: {model: hcv_arr}

slow_learners:
  title: Three solvers with one output for each place, on 60,000 puzzles of Center
  preset: cpu
  layouts: C
  per_layout: 100000
  steps: 7000
  batch_size: 128
  val_every: 500
  test_puzzles: 2000
  workers: 3
  rows:
    MXGNet: {model: mxgnet}
    LSTM: {model: lstm}
    ResNet: {model: resnet}

paper:
  title: The two papers' own models and protocols
  preset: paper
  rows:
    HCV-ARR on I-RAVEN: {model: hcv_arr, dataset: iraven}
    ViTCN on RAVEN: {model: vitcn, dataset: raven}

grouped_net: {sweep: grouped_net_learned, preset: gpu, workers: 3}
generalisation: {sweep: generalisation, preset: gpu, workers: 4}
mesh: {sweep: mesh, steps: 10000, workers: 5}

modern:
  title: SCL, PredRNet and PoNG, each by its own protocol
  preset: paper
  workers: 3
  rows:
    SCL: {model: scl, published: SCL}
    PredRNet: {model: predrnet, published: PredRNet}
    PoNG: {model: pong}

# The ablations, under the papers' full protocol. These are 48 runs of up to 200 epochs.
attention: {sweep: attention, preset: paper}
table1: {sweep: table1, preset: paper}
table2: {sweep: table2, preset: paper}
contrast: {sweep: contrast, preset: paper}
vitcn: {sweep: vitcn, preset: paper}

# Every solver under its own protocol.
benchmark: {sweep: benchmark, preset: paper}
