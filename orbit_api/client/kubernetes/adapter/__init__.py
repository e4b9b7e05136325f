"""Work in a Kubernetes cluster, through the user's own kubeconfig. It needs the `kubernetes` extra."""
