"""A user's own object in a sonar's pings: where its echo lies, and the records that hold it."""
