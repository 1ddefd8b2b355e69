"""From scores to plots: the peaks of each look, down to some way under the detection threshold."""
