"""A `formats.Reader` for each kind of file, and what they share."""
