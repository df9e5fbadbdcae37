"""Unlearning for classifiers that are linear in their features."""
