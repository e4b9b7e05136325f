"""What fills an inventory: a ledger, or a Kubernetes API server."""
