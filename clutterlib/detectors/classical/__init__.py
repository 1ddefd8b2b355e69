"""Detectors that are not networks. Where polarisations are scored together, their measures are averaged."""
