"""Makes the reference pages and the man pages from the parsers, schemas and message structs."""
