# The paper's detector, recipe and split on any labelled recordings, with the null test that shows the split's leak.
#   clutter evaluate jobs/paper-recipe.yaml --data FILE... [--labels CSV]
format_version: 1
split: paper
window: {length_s: 0.512, hop_s: 0.128}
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
  null_test: true
