"""Radar video in ASTERIX CAT240, edition 1.3, from a file of data blocks or from a capture of UDP."""
