"""Make a classifier's answer hold, and prove that it does."""
