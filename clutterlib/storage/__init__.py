"""Paths and URIs, atomic writes, the one-writer lock, and the scan folder with its schemas."""
