"""Scanning many recordings into one folder: what is left to do, in which steps, and each step. No Ray."""
