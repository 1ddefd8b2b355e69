"""The contacts gained and lost between two scans."""
