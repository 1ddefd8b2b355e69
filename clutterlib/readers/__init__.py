"""From files to recordings: finding them, opening them, and the sandbox that readers run in."""
