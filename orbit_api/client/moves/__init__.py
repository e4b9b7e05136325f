"""Moving work that waits from one cluster to another. The client that does it may die at any step."""
