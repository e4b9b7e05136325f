"""Orbit's version, and that of the protocol which its own processes speak to one another."""

VERSION = "0.3.0"
PROTOCOL = 1  # Raise it with any change that a peer would misread. A caller that names no protocol counts as 0.
