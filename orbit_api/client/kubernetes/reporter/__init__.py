"""Reports a Kubernetes cluster to the fleet, with read-only access. It needs the `kubernetes` extra."""
