"""The state as clients get it: streams, and answers."""
