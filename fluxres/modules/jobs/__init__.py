"""The jobs module, on rank 0: the queue, and the record of allocations.

A job goes `service` -> `joblog` -> `schedlink` -> the scheduler -> `manager`, which checks the
grant against the `ledger` -> `runner` -> the exec module on each of its ranks.
"""
