"""Removing a shortcut from a linear text classifier, keeping it removed, and scoring the result."""
