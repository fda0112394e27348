"""Runs health checks. The resource module on rank 0 decides when, and what follows."""
