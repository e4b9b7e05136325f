"""Sends each Mission to one Constellation: by hint if there is one, and without if there is not."""
