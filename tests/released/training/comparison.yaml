evaluate:
  detectors:
    - radar
    - {label: fine-tuned, model: radar, training.epochs: 1, training.learning_rate: 1.0e-15}
    - label: network
      detector: {name: repvgg-small, widths: [4, 8], depths: [1, 2], strides: [2, 2]}
      features: velocity-lines
      training.epochs: 2
    - {label: learner, detector: logistic, features: {name: stft, columns: 4}}
    - doppler-cfar
