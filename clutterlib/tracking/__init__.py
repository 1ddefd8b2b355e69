"""From plots to contacts and their tracks, and the formats that those are exported in."""
