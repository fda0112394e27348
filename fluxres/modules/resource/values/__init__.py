"""The module's state, and how it is rebuilt from the store. All of it is immutable, with no I/O."""
