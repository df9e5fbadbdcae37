"""Certificates for a model that is too wide to compile, from bounds on the odds between states."""

from unswayed.certify.wide.call import WideCertifier

__all__ = ["WideCertifier"]
