"""Metrics for Prometheus, served by rank 0 where `metrics.listen` is set."""
