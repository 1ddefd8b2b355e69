"""The train, tune and evaluate commands, on Ray."""
