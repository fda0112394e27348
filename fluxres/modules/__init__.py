"""The modules that ship. They import nothing of each other: they send requests."""
