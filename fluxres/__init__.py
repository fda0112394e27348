"""A hierarchical resource manager for clusters. docs/use/api.md names the public API."""

__version__ = "0.2.0"
