"""Runs work, follows it, waits for it and fetches its results. The command line uses this same code."""
