"""Reads users' files: Orbit's YAML, Kubernetes manifests and CSV tables. Start with `reader.read_files`."""
