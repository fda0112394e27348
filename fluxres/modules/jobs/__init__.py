"""The jobs module, on rank 0: the queue, and the record of allocations.

A job goes `service` -> `joblog` -> `schedlink` -> the scheduler -> `answers`, which checks the
grant against the `ledger` -> `manager` -> `runner` -> the exec module on its ranks. A job that
needs a pool gets its lease from `poollink` before the scheduler hears of it.
"""
