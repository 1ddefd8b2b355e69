"""The HTML report, made from a scan's output alone."""
