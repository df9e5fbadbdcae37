"""Unlearning for Hugging Face sequence classifiers. Only `settings` can be imported without torch."""
