"""The rule language: from text to statements, and from statements to a ground model."""
