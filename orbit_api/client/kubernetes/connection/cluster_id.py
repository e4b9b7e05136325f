"""The id that distinguishes Kubernetes clusters, for the reporter and for clients that write to a cluster."""

from typing import Any

SYSTEM_NAMESPACE = "kube-system"
ID_ANNOTATION = "orbit/cluster-id"


def cluster_id_in(namespace: dict[str, Any]) -> str:
    """The UID of kube-system, unless an annotation there replaces it, as in a copy of another cluster."""
    metadata = namespace["metadata"]
    return str(metadata.get("annotations", {}).get(ID_ANNOTATION) or metadata["uid"])
