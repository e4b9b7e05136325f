"""What the plane's page and a Constellation's share: one look, one script, and the parts of their tables."""
