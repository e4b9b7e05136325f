"""Logs of past jobs, with when each was submitted and how long it ran, for a timed simulation."""
