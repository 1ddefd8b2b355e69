"""`clutter scan --watch`: an archive scan that goes on, and takes each file once its recorder has finished it."""
