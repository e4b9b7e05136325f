"""Makes the census of nodes that a summary carries, in as much detail as its size allows."""
