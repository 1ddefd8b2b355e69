"""Thresholds that hold the false-alarm rate."""
