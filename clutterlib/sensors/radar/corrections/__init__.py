"""Measuring a radar receiver's faults, and taking them out.

`surveying` measures the DC, hum and I/Q imbalance of each block of time, with the estimators of `line_tracking`,
`range_profiles` and `hum_and_imbalance`. `survey` holds the result, and `correcting` reads samples with it taken out.
Both read through `raw_cells`, and fill in single bad samples with `repair`.

Samples are torch tensors, (I and Q, cells, pulses), on any device. Only the survey's estimators, and the rows that a
screen sends to `held_values`, go through NumPy on the CPU. `survey` imports no torch, so `info` loads none.
"""
