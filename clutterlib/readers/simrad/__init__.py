"""Simrad EK60 and EK80 data, as echopype lays it out: in netCDF, in Zarr, or in memory from a `.raw` file.

`beam_groups` finds each series of like pings, `samples` reads one, `replica` makes its matched filter, `ping_times`
puts all on one clock, and `recording` joins them.
"""
