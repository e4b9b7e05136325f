"""What a summary tells of a Constellation's nodes, and whether work fits on them."""
