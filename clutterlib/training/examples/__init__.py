"""Labelled examples: from recordings, simulated seas and seabeds, and tables."""
