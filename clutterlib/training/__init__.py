"""Fitting a detector: jobs, labelled data, splits, examples and run folders. None of it needs Ray."""
