"""What the scheduler tells people: why work waits, in what order, and for how long. None of it changes anything."""
