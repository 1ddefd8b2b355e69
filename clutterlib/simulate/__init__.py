"""Simulated sea, land, rain, targets and receivers."""
