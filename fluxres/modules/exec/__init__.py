"""Runs a job's tasks on one rank. `service` -> `run` -> `link` -> the `shepherd` process."""
