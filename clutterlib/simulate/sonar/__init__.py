"""Simulated sonar: a cylinder and rocks on a reverberating seabed."""
