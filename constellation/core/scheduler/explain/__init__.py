"""Read-only explanations of the queue: why work waits, in what order, and for how long."""
