"""Recordings, and the sensors that turn one into tiles for a detector."""
