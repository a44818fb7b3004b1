# The sweeps that need a GPU, most telling first: python -m benchmarks.gpu_list
# An entry has a sweep's keys. `sweep` names a file to start from, and `workers` share one GPU.
# `audit` also tests each run with its context blanked and swapped.

vitcn_full:
  title: The full-size ViTCN on RAVEN
  preset: gpu
  model: vitcn
  dataset: raven
  steps: 4000
  val_puzzles: 1400
  workers: 1
  audit: true
  rows:
    ViTCN: {published: ViTCN}

hcv_arr_full:
  title: HCV-ARR on I-RAVEN, with the release's encoder
  preset: gpu
  model: hcv_arr
  steps: 3000
  val_puzzles: 1400
  workers: 1
  rows:
    HCV-ARR: {published: HCV-ARR}

vitcn_iraven:
  title: What is left of the full-size ViTCN under a fair answer set
  preset: gpu
  model: vitcn
  steps: 4000
  val_puzzles: 1400
  workers: 1

headline:
  title: SteerableARR on the three datasets
  preset: gpu
  model: steerable_arr
  workers: 3
  rows:
    I-RAVEN: {dataset: iraven}
    RAVEN-FAIR: {dataset: raven_fair}
    RAVEN: {dataset: raven}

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
