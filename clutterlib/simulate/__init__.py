"""Simulated radar and sonar recordings, with their truth, and the examples that the models are trained on."""
