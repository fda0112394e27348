"""The pool module, on rank 0: who waits for a pool's items, and who holds them.

A request goes from `requests` (or `jobs`) to `leases`, which asks `queue` whom to serve and posts
the events of `state`. `supplies` follows what the pools have, and a `borrower` calls a provider.
"""
