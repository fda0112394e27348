"""The jobs module, on rank 0: the queue, and the record of allocations.

A job goes `service` -> `joblog` -> `schedlink` -> the scheduler -> `manager`, which checks the
grant against the `ledger` -> `runner` -> the exec module on each of its ranks. A job that
needs a pool gets its lease from `poollink` before the scheduler hears of it.
"""
