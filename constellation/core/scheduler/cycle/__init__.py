"""The scheduling cycle: which blocked work is tried again, and which work gets a reservation."""
