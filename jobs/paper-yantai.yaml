# Ni et al.'s test on two Yantai (SDRDSP) files, where RepVGG's Pd is above the Bi-LSTM's by 0.256 and 0.075.
# Put the files in data/yantai/.
#   clutter evaluate jobs/paper-yantai.yaml
format_version: 1
pfa: 3.0e-3
data:
  paths:
    - ../data/yantai/20210106160919_01_staring.mat
    - ../data/yantai/20210105160634_01_staring.mat
  # The paper doesn't say which echo it uses. Its cells and ranges fit these.
  variable: {20210106160919_01_staring.mat: T1, 20210105160634_01_staring.mat: T2}
  labels: paper-yantai.csv
split: paper
window: {length_s: 0.32, hop_s: 0.08}  # 512 and 128 pulses at 1.6 kHz
training:
  epochs: 25
  batch_size: 128
  learning_rate: 1.0e-3
  decay: 0.9
  weight_decay: 0
  class_weights: {target: 20, clutter: 1}
evaluate:
  each: recording
  detectors:
    - {detector: repvgg-a0, features: cwt}
    - bilstm
