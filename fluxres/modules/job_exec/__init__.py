"""Starts and watches the shells of jobs, down the tree of brokers.

`session` and `coordinator` serve the job manager, on rank 0. `fanout` carries a run to its ranks
and merges their progress. `node` and `run` are one rank's part, and `shells` and `forker` its
processes. After a restart, `continuity` tells a run that was lost from one that never began.
"""
