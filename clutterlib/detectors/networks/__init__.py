"""Networks that map features to two logits: clutter, then target. They need only torch."""
