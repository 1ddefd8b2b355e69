"""Staring radars that are not like IPIX. Each module turns such a recording into the one that a scan expects."""
