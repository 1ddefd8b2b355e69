"""The runs of an evaluation, and the tables that are gathered from them."""
