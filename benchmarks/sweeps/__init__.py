"""The figures of the `sweeps` model."""
