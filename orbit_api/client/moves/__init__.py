"""Moving work that waits from one Constellation to another. The client that does it may die at any step."""
