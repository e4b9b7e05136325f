"""Moves waiting work from one cluster to another. The client that does the move may die at any step."""
