"""The broker: router, overlay, membership, module host and launcher."""
