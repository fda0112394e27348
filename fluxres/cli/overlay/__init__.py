"""`fluxres overlay`: the tree of brokers."""
