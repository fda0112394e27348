"""Messages and their framing (RFC 3). No sockets."""
