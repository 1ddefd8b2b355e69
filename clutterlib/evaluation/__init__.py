"""Measuring trained detectors against known truth: metrics, comparisons, the model check and the pond."""
