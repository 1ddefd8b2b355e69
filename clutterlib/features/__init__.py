"""Windows and their time-frequency pictures. Needs only torch and NumPy."""
