"""Radars whose antenna turns: their spokes, and the grid of pixels and windows that a scan lays over them."""
