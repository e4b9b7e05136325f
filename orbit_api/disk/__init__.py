"""Writing to disk: whole files, and folders as tar archives."""
