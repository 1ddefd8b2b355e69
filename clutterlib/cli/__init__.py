"""The `clutter` command: arguments, progress and summaries. No logic lives here."""
