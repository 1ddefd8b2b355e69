# Ni et al.'s main table: ten IPIX files by five polarisations, with a detector trained for each.
# Its report also has their figures: ASCR, transforms, Pd per file, and range-time maps.
#   clutter download ipix paper
#   clutter evaluate jobs/paper-ten-files.yaml
format_version: 1
data:
  paths:
    - ../data/ipix/19931107_135603_starea.cdf      # 17
    - ../data/ipix/19931108_220902_starea.cdf      # 26
    - ../data/ipix/19931109_191449_starea.cdf      # 30
    - ../data/ipix/19931109_202217_starea.cdf      # 31
    - ../data/ipix/19931110_001635_starea.cdf      # 40
    - ../data/ipix/19931111_163625_starea.cdf      # 54
    - ../data/ipix/19931118_023604_stareC0000.cdf  # 280
    - ../data/ipix/19931118_162155_stareC0000.cdf  # 310
    - ../data/ipix/19931118_162658_stareC0000.cdf  # 311
    - ../data/ipix/19931118_174259_stareC0000.cdf  # 320
  pols: [HV+VH, HV, VH, VV, HH]
split: paper  # it leaks, so a time-ordered split is run beside it
window: {length_s: 0.512, hop_s: 0.128}
training:
  epochs: 25
  batch_size: 128
  learning_rate: 1.0e-3
  decay: 0.9
  weight_decay: 0
  class_weights: {target: 20, clutter: 1}
evaluate:
  each: [recording, pol]
  detectors:
    - {detector: repvgg-a0, features: cwt}
    - {detector: repvgg-a0, features: stft}
    - {detector: resnet50, features: cwt}
    - {detector: resnet50, features: stft}
