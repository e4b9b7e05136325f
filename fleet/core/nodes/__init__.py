"""A Constellation's nodes as its summary describes them, and whether work fits on them."""
