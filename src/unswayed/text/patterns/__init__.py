"""Notes as regular expressions: reading them, drawing instances, and proving what erasing them does."""
