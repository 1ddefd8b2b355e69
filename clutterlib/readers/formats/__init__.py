"""A module for each file format. Every module here is found and tried, so a new format is one new file.

A module has `SUFFIXES`, `recognises` and `read`, as `opening.Reader` describes. Only `raw` and `zarr_store` are
chosen otherwise.
"""
