"""Readers for the formats of Bayesian networks and Markov fields, and for saved models."""
