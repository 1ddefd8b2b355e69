"""Recordings: readers, receiver corrections and published truth."""
