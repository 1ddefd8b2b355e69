"""From a recording to scores, thresholds and events."""
