"""Figures of merit against known truth."""
