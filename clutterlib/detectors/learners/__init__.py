"""Detectors that scikit-learn fits to any features. Each is stored, and scores, as plain arrays."""
