# Ni et al.'s grid of window length and hop, on IPIX file #31.
#   clutter download ipix 31
#   clutter evaluate jobs/paper-window-grid.yaml
format_version: 1
data:
  paths: ../data/ipix/19931109_202217_starea.cdf
  pols: [HH, HV, HV+VH]
split: paper
detector: repvgg-a0
features: cwt
training:
  epochs: 25
  batch_size: 128
  learning_rate: 1.0e-3
  decay: 0.9
  weight_decay: 0
  class_weights: {target: 20, clutter: 1}
evaluate:
  each: pol
  grid:
    window.length_s: [0.128, 0.256, 0.512, 1.024]
    window.hop_s: [0.032, 0.064, 0.128, 0.256]
