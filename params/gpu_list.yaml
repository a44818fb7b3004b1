# The sweeps that need a GPU, most telling first: python -m benchmarks.gpu_list
# An entry has a sweep's keys. `sweep` names a file to start from, and `workers` share one GPU.

headline:
  title: The papers' headline figures, with our recipe
  preset: gpu
  workers: 5
  rows:
    HCV-ARR on I-RAVEN: {model: hcv_arr, dataset: iraven}
    HCV-ARR on RAVEN-FAIR: {model: hcv_arr, dataset: raven_fair}
    HCV-ARR on RAVEN: {model: hcv_arr, dataset: raven}
    ViTCN on RAVEN: {model: vitcn, dataset: raven}
    ViTCN on I-RAVEN: {model: vitcn, dataset: iraven}

center:
  title: Full-size models on Center alone, each by its own protocol
  preset: paper
  layouts: C
  workers: 4
  rows:
    HCV-ARR: {model: hcv_arr}
    MXGNet: {model: mxgnet}
    LSTM: {model: lstm}
    ResNet: {model: resnet}

paper:
  title: The full-size HCV-ARR, by its paper's protocol
  preset: paper
  rows:
    HCV-ARR on I-RAVEN: {model: hcv_arr, dataset: iraven}

# The ablations, under the papers' full protocol. These are 48 runs of up to 200 epochs.
attention: {sweep: attention, preset: paper}
table1: {sweep: table1, preset: paper}
table2: {sweep: table2, preset: paper}
contrast: {sweep: contrast, preset: paper}
vitcn: {sweep: vitcn, preset: paper}

# Every solver under its own protocol.
benchmark: {sweep: benchmark, preset: paper}
