# The sonar paper's way from simulation to the PondEx pond, with the protocol that doesn't leak beside it.
#   clutter evaluate jobs/sonar-pond.yaml --data TARGET_DATA
# Without the measurements, `clutter simulate pond --out pond` writes a stand-in.
format_version: 1
pfa: 1.0e-2
sonar: pond
detector: {name: logistic, variance: 0.99}
features: spectrum
split: paper
transfer:
  trials: 1000
