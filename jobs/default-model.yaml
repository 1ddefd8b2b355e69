# The shipped `radar` model, trained on simulation alone. docs/reference/jobs.md explains each key.
format_version: 1
seed: 2
pfa: 1.0e-3

# It goes on from the shipped model. That had 180,000 seas from random weights, at a learning rate of 4.0e-3
# and with no filtered ones, and then this job. To start from random weights, delete the next key and take those numbers.
model: radar

window: {length_s: 0.512, hop_s: 0.128}
detector: sliding
features: spectrogram

simulation:
  train_seas: 48000
  calibration_seas: 480
  test_seas: 4000
  hardest_share: 0.333
  # Mostly IPIX's settings. The others leave the outer rows empty, or fill them with more noise.
  radars:
    - {prf: 1000, carrier: 9.39e+9, weight: 70}
    - {prf: 500, carrier: 9.39e+9, weight: 4}
    - {prf: 750, carrier: 9.39e+9, weight: 3}
    - {prf: 1600, carrier: 9.39e+9, weight: 4}
    - {prf: 2000, carrier: 9.39e+9, weight: 10}
    - {prf: 4000, carrier: 9.39e+9, weight: 3}
    - {prf: 1000, carrier: 3.0e+9, weight: 3}
    - {prf: 2000, carrier: 1.6e+10, weight: 3}
  mix:
    roughness: [0.0, 1.0]
    clutter_to_noise_db: [-3, 40]
    noiseless_share: 0.15
    single_line_share: 0.2
    rain_share: 0.2
    clipped_share: 0.05
    ac_coupled_share: 0.06
    filtered_share: 0.15
    boat_share: 0.25
    surging_share: 0.5
    passing_share: 0.3
    tossed_share: 0.5
    diffuse_share: 0.6
    strong_share: 0.08
    floating_scr_db: [-19, 6]
    boat_scr_db: [-36, 12]  # low, as most of the Doppler band holds only noise
    passing_scr_db: [7, 25]  # a fainter passage is too like a sea spike
    strong_scr_db: [5, 45]

training:
  epochs: 1  # every window is new
  batch_size: 832  # windows: 64 examples of 13
  optimiser: muon
  learning_rate: 1.2e-3
  freeze_norm: false
  keep: last
  weight_decay: 0.05
  # A false alarm costs more than a miss: the network is used far out in the clutter's tail.
  class_weights: {target: 1, clutter: 4}
