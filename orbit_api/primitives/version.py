"""Orbit's version, and the version of the protocol between its processes."""

VERSION = "0.3.0"
PROTOCOL = 1  # Raise it with any change that a peer would misread. A caller that names no protocol counts as 0.
