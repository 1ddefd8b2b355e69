"""A turning beam over travelling waves, with boats, ships, land and rain."""
