"""The job manager, on rank 0. It is loaded as the module `jobs`.

A job is its RFC 21 eventlog. `events` has the events, and `job` the state that follows from them.
The other files are parts that watch that state, and post the next event:

    ingest -> depend -> policy/ -> leases -> sched/alloc -> start -> lifecycle

`scripts/` runs prologs and epilogs, and `exceptions` ends jobs early.
 `info/` and `attach` answer those who only read. `service` makes the
parts, and says in which order they see a job that has changed.
"""
