sonar: sea
detector: {name: highlight-net, filters: 4, width: 8, rounds: 1}
seabed: {train_pairs: 64, validation_pairs: 16, test_pairs: 16, calibration_seabeds: 1}
training: {epochs: 1, batch_size: 32}
