"""Kubernetes objects, read as Orbit's. `docs/kubernetes.md` lists the differences."""
