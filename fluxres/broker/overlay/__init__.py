"""The tree of brokers: the links between them, and which of them are online."""
