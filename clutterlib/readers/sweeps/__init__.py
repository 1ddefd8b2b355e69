"""What the readers of rotating radars share, and the parts of the larger ones."""
