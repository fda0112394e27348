"""The pool module, on rank 0: who waits for a pool's items, and who holds them.

A request goes `service` (or `jobdesk`, for jobs) -> `desk` -> `queue`, which decides -> `book`,
which is stored. The supply is the resource module's. For a provider's pool, `lender` plans what
to borrow, and `keeper` makes the calls.
"""
