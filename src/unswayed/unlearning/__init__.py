"""Removing a shortcut from a text classifier, keeping it removed, and auditing the result."""
