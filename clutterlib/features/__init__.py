"""Features: what a window is turned into before a network or a learner scores it.

All modules but `wavelets` need only torch and NumPy.
"""
