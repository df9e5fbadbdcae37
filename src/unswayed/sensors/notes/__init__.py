"""A grammar of notes as a threat to text sensors, certified through the rules."""
