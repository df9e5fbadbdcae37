"""Inferring and certifying over a source of rows, and the summaries of such runs."""
