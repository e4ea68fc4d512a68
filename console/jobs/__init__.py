"""What the console does in the background."""
