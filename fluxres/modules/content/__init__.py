"""Moves bulk data between brokers by digest."""
