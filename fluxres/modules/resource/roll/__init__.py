"""Rolling work: `resource roll` and `resource reboot`.

`steps` decides which nodes go next, `service` drives them from rank 0, and `worker` runs the
command on each node. All progress is in the eventlog, so a roll outlives a restart of rank 0.
"""
