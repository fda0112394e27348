"""The shell: a job's side of a node. It starts the tasks, carries their streams and ends them.

A shell is a process apart from the broker. It runs one job at a time and adopts the job's orphans,
so the job's processes are exactly the shell's descendants. Then it waits for the next job, because
a fork of Python costs more than a short job does. `forkserver` makes the shells.

Forks cost by the memory that is in use, so this package imports no asyncio and no `model`.
"""
