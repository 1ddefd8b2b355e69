"""Detectors, their networks and their bundles on disk."""
