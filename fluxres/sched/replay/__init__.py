"""Runs schedulers over a workload in virtual time, for `fluxres sched replay`.

`swf` reads and writes a `workload`. `changes` reads what happens to the machine meanwhile. `run`
feeds both to the harness, and `metrics` and `plot` show what came of it.
"""
