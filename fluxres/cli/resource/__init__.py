"""`fluxres resource`."""
