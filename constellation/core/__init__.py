"""Every decision that a Constellation makes. There is no I/O, clock or randomness here. Start at `cluster.py`."""
