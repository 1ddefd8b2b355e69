"""The active sonar."""
