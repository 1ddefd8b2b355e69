"""Windows and their time-frequency pictures. All but `wavelets` need only torch and NumPy."""
