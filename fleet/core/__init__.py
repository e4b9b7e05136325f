"""Every decision that the plane makes. There is no I/O, clock or randomness here. Start at `plane.py`."""
