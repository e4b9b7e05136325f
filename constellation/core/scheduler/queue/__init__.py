"""The queue of waiting work: the order in which it is tried, and which work an event may have unblocked."""
