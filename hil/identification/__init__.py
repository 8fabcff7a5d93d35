"""Fit m a + c v + k x + Fc sign(v) + offset = direction u(t - delay) to a recording.

`pipeline` identifies a log. `recording` reads a run, and `table_recording` a table, with `columns`,
`force_detection`, `time_stamps` and `sample_times`. `signals` normalizes the recording, `initial_estimate`
regresses initial coefficients, `windows` splits estimation from validation data, `problem` defines the output
error, `fit` minimizes it, `parameters` converts the coefficients to the log's units, `validation` checks
them, and `model` assembles the result. `calibration` first records such a log on an unknown rig.
"""
