"""Plots on Matplotlib axes. They set no backend, style or current figure, and use pyplot only to make missing axes."""
