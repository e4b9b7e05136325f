"""The plane's one read-only page."""
