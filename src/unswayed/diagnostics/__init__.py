"""Describing a model, explaining a row, and checking rules."""
