# The shipped `sonar` model, for the sea scene, trained on simulation alone. For your own sonar, change `sonar`.
format_version: 1
seed: 0
pfa: 1.0e-2

sonar: {preset: sea}
detector: highlight-net

seabed:
  train_pairs: 340000
  validation_pairs: 1000
  test_pairs: 4950
  calibration_seabeds: 192
  cases:
    - {negatives: tilted-rocks, tcr_db: [-5, 5], weight: 2.5}
    - {negatives: paper, tcr_db: [-17, -7], weight: 2.5}
    # What a scan meets: any seabed, any strength, and records that cut an echo short.
    - {negatives: tilted-rocks, tcr_db: [-10, 30], k_shape: [0.3, 100], off_centre: true, weight: 2}
    - {negatives: clutter, tcr_db: [-18, 2], k_shape: [0.3, 100], off_centre: true, weight: 2.5}
    # A missed cylinder costs more than a reported rock: an echo that could be either should pass the threshold.
    - {negatives: clutter, tcr_db: [-4, 10], k_shape: [0.3, 100], off_centre: true, weight: 6}

training:
  epochs: 4
  batch_size: 256
  learning_rate: 3.0e-3
