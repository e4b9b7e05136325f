"""Reaches a Kubernetes API server as kubectl would. It needs the `kubernetes` extra."""
