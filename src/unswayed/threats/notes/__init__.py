"""A grammar of notes as a threat to text sensors, certified through the rules."""

from unswayed.threats.notes.threat import Notes

__all__ = ["Notes"]
