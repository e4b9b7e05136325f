"""Keeps room for work that is first in line and does not fit, so that work behind it cannot starve it."""
