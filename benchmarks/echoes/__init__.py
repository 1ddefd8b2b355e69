"""The figures of the `echo` model."""
