"""The resource module: a `Leader` on rank 0, and an `Agent` on every other rank.

The files here take requests, and `reslog` is the one writer. Commands, and what is sensed, go into
it; the state that it publishes goes out through views. docs/architecture.md follows both ways.
"""
