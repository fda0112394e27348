"""The most that a document may hold. docs/admin/graph.md lists these."""

MAX_FILE_BYTES = 2**31
MAX_VALUE_CHARS = 2**22  # For one vertex, for one edge, and for all the rest together.
MAX_VALUE_BRACKETS = 2**18  # Arrays and objects in one such value. Each costs some 100 bytes.
MAX_STRING_CHARS = 4096
MAX_DEPTH = 64  # Of JSON values, of containment, and of a path.
MAX_VERTICES = 4_000_000
MAX_EDGES = 4 * MAX_VERTICES
MAX_PARTS = 100_000  # Vertices inside one node.
