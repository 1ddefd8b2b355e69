# The sonar paper's future work and the product's own detectors, trained alike and tested on unseen angles.
#   clutter evaluate jobs/sonar-detectors.yaml
format_version: 1
pfa: 1.0e-2
sonar: sea
seabed:
  cases:
    - {negatives: tilted-rocks, tcr_db: [-5, 5]}
    - {negatives: paper, tcr_db: [-17, -7]}
  train_pairs: 24000
  calibration_seabeds: 3
training: {epochs: 6, learning_rate: 3.0e-3}
evaluate:
  pfas: 1.0e-2
  detectors:
    - {detector: logistic, features: spectrum}
    - {label: "logistic, energetic bins", detector: {name: logistic, energetic_share: 0.5}}
    - {detector: {name: logistic, standardise: true}, features: cepstrum}
    - {detector: {name: boosting, rounds: 300}, features: cepstrum}
    - {label: "boosting, envelope alone", detector: {name: boosting, rounds: 300}, features: {name: envelope, with_spectra: false}}
    - {detector: {name: boosting, rounds: 300}, features: envelope}
    - {detector: repvgg-small, features: band-cwt}
    - highlight-net
    - sonar
