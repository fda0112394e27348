"""History: what happened to a node, how things stood at a time, and the report of lost hours.

`service` hands each question to a `worker` process. That brings the `index` up to date, by passing
new events through `replay` and `spans`, and then reads `answers` or a `report`.
"""
