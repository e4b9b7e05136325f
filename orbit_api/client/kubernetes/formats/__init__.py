"""Kubernetes objects, read as Orbit's. `docs/reference/manifests.md` lists the differences."""
