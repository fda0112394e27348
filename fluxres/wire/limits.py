"""Limits that brokers enforce and clients must know. docs/reference/limits.md lists them all."""

MAX_REQUEST_BYTES = 16 * 2**20
