"""Replays a job log on a virtual clock: work arrives, waits, runs and leaves."""
