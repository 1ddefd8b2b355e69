# Every detector but the four largest RepVGGs, at a size that two CPU cores can train. It needs six cells or more.
#   clutter evaluate jobs/every-detector.yaml --data FILE... [--labels CSV]
format_version: 1
pfa: 1.0e-2
training:
  epochs: 8
  max_windows: 4000
evaluate:
  pfas: 1.0e-2
  detectors:
    - radar
    - {label: fine-tuned, model: radar, training: null}  # as `clutter train` does it with no job
    - repvgg-small
    - {detector: repvgg-small, features: cwt}
    - {label: "repvgg-small, cwt pooled", detector: repvgg-small, features: {name: cwt, reduction: mean}}
    - {detector: repvgg-small, features: stft}
    - repvgg-a0
    - resnet18
    - resnet50
    - alexnet
    - bilstm
    - ca-cfar
    - os-cfar
    - doppler-cfar
    - anmf
    - hurst
    - hull
    - knn
    - {label: "knn, no references", detector: {name: knn, reference_cells: 0}}
    - svm
    - repvgg-a1
    - repvgg-b0
