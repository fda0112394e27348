"""`fluxres resource maintenance`."""
