"""`fluxres pool`."""
