"""Flags that commands share, the reading of their values, and saved profiles of them."""
