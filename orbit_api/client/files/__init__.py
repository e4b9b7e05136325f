"""Users' files: Orbit's YAML, Kubernetes manifests and CSV tables. `reader.read_files` is the way in."""
