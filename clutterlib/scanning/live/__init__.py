"""What a stream keeps of its past: the latest samples, surveys and scores."""
