"""Jobs, labelled recordings, and fitting a detector to them. None of it needs Ray."""
