"""From files to recordings.

`finding` expands paths into files, and `opening` picks each file's reader from `formats/`. A reader describes the
file's arrays as `variables`, which are read in pieces. `named_arrays` and `named_pings` find the echo among them,
and `iq_arrays` or `ping_arrays` makes the recording. `labels` and `feature_table` read the tables that training takes.
"""
