"""Questions about a Constellation. None changes anything. `reads.py` offers them all, as `Cluster.read`."""
