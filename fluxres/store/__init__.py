"""Durable eventlogs. The store knows no event's meaning: each log's owner gives a `Definition`.

definition  what an owner declares: typed `events`, and one `apply`
eventlog    the writer: commands and facts go in, through one commit
reader      cursors, and reads by subject
checkpoint  from a state to its stored form, and back
disk        threads, which keep SQLite off the event loop
tables      one transaction, in SQL; `rows` has the format, and `files` the modes
recovery    `fluxres store check` and `recover`; `backup` makes copies
"""
