"""The commands that start, list and cancel jobs."""
