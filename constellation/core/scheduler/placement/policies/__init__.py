"""Placement policies: which of the nodes with room a capsule should go to."""
