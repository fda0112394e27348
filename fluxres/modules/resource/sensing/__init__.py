"""What rank 0 finds out by itself: who is online, what hardware they have, and how they are."""
