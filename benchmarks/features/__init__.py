"""Each feature through each interface, beside its peer or its limit: `python -m benchmarks.features [GROUP...]`."""
