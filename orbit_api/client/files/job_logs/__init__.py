"""Logs of past jobs, with when each came and how long it ran, for a timed simulation."""
