"""What readers ask about jobs. Nothing here posts an event."""
