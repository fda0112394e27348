"""Submits jobs and follows them. The job commands and the Python API both stand on this."""
