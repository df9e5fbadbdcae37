"""Finding the boilerplate that sways a text classifier."""
