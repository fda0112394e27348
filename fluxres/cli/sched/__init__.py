"""`fluxres sched`."""
