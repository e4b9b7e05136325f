"""One typed, blocking client for each service, and what clients of every kind of cluster share."""
