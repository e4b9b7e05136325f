"""Makes the label table that a summary carries, in as much detail as its size allows."""
