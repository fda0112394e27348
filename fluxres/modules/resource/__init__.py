"""The resource module: which nodes there are, what they have, and which of them may be used.

`service.py` makes the parts that run on rank 0, and `agent.py` those of the other ranks. Each part
is one concern, such as `drain.py`, and changes the state only by posting events. `events.py` has
the events, `eventlog.py` applies them to the `state`, and `views/` shows that state to clients.
"""
