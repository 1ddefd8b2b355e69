"""From detected windows to events."""
