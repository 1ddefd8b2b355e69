"""What a job may say, and the ways that users say it."""
