"""Running work, following it, waiting for it and fetching its results. The command line has no copy of this."""
