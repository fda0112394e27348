"""The resource module: a `Leader` on rank 0, and an `Agent` on every other rank.

A drain goes `leader` -> `orders` -> `reslog` -> the store, and then out through `monitor` and
`journal`. A probe goes `prober` -> each `agent` -> `lookout` -> `observe` -> `reslog`, and then out
through `discover`.
"""
