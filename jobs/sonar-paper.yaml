# The sonar paper's detector under its two protocols, with unseen angles and the baseline beside them.
#   clutter evaluate jobs/sonar-paper.yaml
format_version: 1
pfa: 1.0e-2
sonar: sea
detector: logistic
features: {name: spectrum, normalise: false}
seabed:
  cases: {negatives: paper, tcr_db: [-5, 5]}
  level: unit              # or physical, which the paper's text allows too
  rotation_step_deg: 10
  train_pairs: 11000       # 10 rotations × 11 TCRs × 100 draws
  calibration_seabeds: 3
split: {name: paper, test: 0.2}
evaluate:
  splits: halves
  seeds: 10
  pfas: 1.0e-2
