"""Health checks: when each rank runs its own, and what the results do to drains."""
