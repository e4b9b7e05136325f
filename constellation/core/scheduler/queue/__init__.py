"""The waiting work: the order in which it is tried, and which of it an event can have helped."""
