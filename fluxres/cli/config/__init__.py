"""`fluxres config`."""
