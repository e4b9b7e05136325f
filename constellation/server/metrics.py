"""A Constellation's figures for /metrics."""

from collections.abc import Iterator

from constellation.core.cluster import Cluster
from orbit_api.transport.metrics import Gauge, by_resource


def cluster_gauges(cluster: Cluster) -> Iterator[Gauge]:
    state = cluster.state
    nodes: dict[tuple[str, ...], float] = {
        ("true",): len(state.nodes) - state.unready_nodes,
        ("false",): state.unready_nodes,
    }
    yield Gauge("orbit_nodes", "Nodes, by whether they are ready.", nodes, ("ready",))
    yield Gauge("orbit_missions", "Missions, finished ones included.", {(): len(state.missions)})
    yield Gauge("orbit_ledger_index", "The index of the last commit.", {(): cluster.ledger.index})
    yield Gauge(
        "orbit_capacity", "The allocatable of ready, uncordoned nodes.", by_resource(state.capacity), ("resource",)
    )
    yield Gauge("orbit_used", "The requests placed on those nodes.", by_resource(state.used), ("resource",))
    yield Gauge("orbit_pending", "The requests that wait for room.", by_resource(state.pending), ("resource",))
    yield Gauge(
        "orbit_evictions_held", "Whether too many nodes are silent to evict any.", {(): cluster.liveness.holding_back}
    )
