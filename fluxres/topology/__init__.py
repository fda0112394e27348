"""A node's hardware, as hwloc sees it from a short-lived child process.

Callers use `probe`, `xmlfile` and `masks`. The other modules run in the child, whose start-up is
most of a probe's cost. So those modules import little: not `typing`, not `re`, and not
`fluxres.model`.
"""
