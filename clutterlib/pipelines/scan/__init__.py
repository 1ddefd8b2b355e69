"""Scanning an archive into a folder, in this process or on Ray Data."""
