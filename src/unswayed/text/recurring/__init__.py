"""Finding the boilerplate of a corpus by its recurrence and its position, with no model."""
