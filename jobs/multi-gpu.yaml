# A search over RepVGG and the comparison networks, each trial data-parallel on four GPUs.
#   clutter download ipix paper
#   clutter tune jobs/multi-gpu.yaml [--address HOST:PORT]
format_version: 1
data:
  paths: ../data/ipix
split: time
training:
  epochs: 24
  batch_size: 512
  class_weights: {target: 5, clutter: 1}
  keep: best
compute:
  workers: 4
  gpu: true
search:
  trials: 32
  grace_epochs: 3
  space:
    detector: [repvgg-a0, repvgg-a2, repvgg-b1, resnet18, resnet50, alexnet]
    features: [cwt, {name: cwt, reduction: mean}, stft, velocity]
    window.hop_s: [0.064, 0.128]
    training.learning_rate: {log: [1.0e-4, 5.0e-3]}
