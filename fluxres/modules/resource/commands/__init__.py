"""What changes the state. A command checks itself whole, and then writes events into a draft."""
