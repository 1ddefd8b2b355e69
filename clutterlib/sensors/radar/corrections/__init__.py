"""Measuring a radar receiver's faults, and taking them out."""
