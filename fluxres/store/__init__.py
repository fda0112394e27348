"""The durable, sequenced event store. It knows no event's meaning."""
