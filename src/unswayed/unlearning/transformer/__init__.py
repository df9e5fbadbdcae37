"""Unlearning for Hugging Face sequence classifiers. Only `network` and `repair` need torch to import."""
