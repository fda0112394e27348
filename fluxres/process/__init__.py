"""Child processes: run one with a time limit, reap orphans, and end a whole tree."""
