"""Measuring a radar receiver's faults, and taking them out.

`survey` measures the DC, hum and I/Q imbalance of each block of time, and reads samples with them removed.
`repair` finds and fills single bad samples. The other modules hold the estimators that the survey uses.
"""
