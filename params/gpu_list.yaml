# The runs that need a GPU, most telling first: python -m benchmarks.gpu_list

# HCV-ARR's three headline figures: the compact form, then the paper's own model and protocol.
hcv_arr_iraven: {model: hcv_arr, dataset: iraven, preset: gpu}
hcv_arr_raven_fair: {model: hcv_arr, dataset: raven_fair, preset: gpu}
hcv_arr_raven: {model: hcv_arr, dataset: raven, preset: gpu}
hcv_arr_paper_iraven: {model: hcv_arr, dataset: iraven, preset: paper}

# ViTCN's headline figure, and what is left of it under a fair answer set.
vitcn_raven: {model: vitcn, dataset: raven, preset: gpu}
vitcn_iraven: {model: vitcn, dataset: iraven, preset: gpu}

grouped_net_iraven: {model: grouped_net, dataset: iraven, preset: gpu}
hcv_arr_raven_contrast: {model: hcv_arr, dataset: raven, preset: gpu, options: {contrast: true}}

# The ablations, under the papers' full protocol. These are 48 runs of up to 200 epochs.
attention: {sweep: attention, preset: paper}
table1: {sweep: table1, preset: paper}
table2: {sweep: table2, preset: paper}
contrast: {sweep: contrast, preset: paper}
vitcn: {sweep: vitcn, preset: paper}

# Every solver under its own protocol: 30 runs more.
benchmark: {sweep: benchmark, preset: paper}
