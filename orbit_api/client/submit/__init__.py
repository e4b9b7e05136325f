"""Choosing a cluster for a Mission, sending it there once, and finding it again."""
