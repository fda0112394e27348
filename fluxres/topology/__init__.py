"""A node's hardware, as hwloc sees it from a short-lived child process.

Callers use `probe` and `xmlfile`. The other modules run in the child, where start-up is most of
the cost, so they import little: not `typing`, not `re`, and not `fluxres.model`.
"""
