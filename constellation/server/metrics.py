"""A Constellation's figures for /metrics."""

from collections.abc import Iterator

from constellation.core.cluster import Cluster
from constellation.core.ledger.ledger import Entry
from orbit_api.model.reasons import Reason
from orbit_api.model.records import AdmittedMission, Capsule, MovedMission
from orbit_api.net.metrics import LATENCIES_S, Gauge, Histogram, Metric, by_resource

_WAITS_S = (0.1, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 86400, 3 * 86400, 7 * 86400)


class Activity:
    """Counts what this process commits, over all of its terms as leader."""

    def __init__(self) -> None:
        self.journal_commits = Histogram(
            "orbit_journal_commit_seconds", "How long writes to the journal took.", LATENCIES_S
        )
        self._waits = Histogram("orbit_queue_wait_seconds", "How long capsules waited to be first placed.", _WAITS_S)
        self._preemptions = 0
        self._moves: dict[tuple[str, ...], float] = {("in",): 0, ("out",): 0}

    def observe(self, entry: Entry) -> None:
        for event, before in zip(entry.commit.events, entry.replaced, strict=True):
            if type(record := event.record) is Capsule and not event.deleted:
                self._note_capsule(record, before if type(before) is Capsule else None)
            elif before is None and type(record) is MovedMission:
                self._moves["out",] += 1
            elif before is None and type(record) is AdmittedMission and record.moved_from:
                self._moves["in",] += 1

    def metrics(self) -> Iterator[Metric]:
        yield from (self.journal_commits, self._waits)
        yield Gauge("orbit_preemptions_total", "Capsules that were evicted for other work.", {(): self._preemptions})
        yield Gauge("orbit_moves_total", "Missions that moved here, or away.", self._moves, ("direction",))

    def _note_capsule(self, capsule: Capsule, before: Capsule | None) -> None:
        """One that has been taken off a node has a reason."""
        if before and before.holds_room:
            self._preemptions += capsule.reason_code is Reason.PREEMPTED
        elif capsule.holds_room and not (before and before.reason):
            self._waits.note(max(capsule.placed_s - capsule.queued_s, 0))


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
