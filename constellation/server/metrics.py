"""A Constellation's figures for /metrics."""

from collections.abc import Iterator

from constellation.core.cluster import Cluster
from constellation.core.ledger.commits import Changes
from constellation.core.ledger.records import StoredCapsule
from orbit_api.model.reasons import Reason
from orbit_api.model.records import MovedMission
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

    def observe(self, changes: Changes) -> None:
        for write in (each for each in changes.capsules if not each.deleted):
            self._note_capsule(write.record, write.before)
        self._moves["in",] += sum(not each.before and bool(each.record.moved_from) for each in changes.missions)
        self._moves["out",] += sum(not each.before and type(each.record) is MovedMission for each in changes.others)

    def metrics(self) -> Iterator[Metric]:
        yield from (self.journal_commits, self._waits)
        yield Gauge("orbit_preemptions_total", "Capsules that were evicted for other work.", {(): self._preemptions})
        yield Gauge("orbit_moves_total", "Missions that moved here, or away.", self._moves, ("direction",))

    def _note_capsule(self, capsule: StoredCapsule, before: StoredCapsule | None) -> None:
        """Counts a preemption or a first placement. A capsule that has a reason was placed before and then removed."""
        if before and before.holds_room:
            self._preemptions += capsule.reason_code is Reason.PREEMPTED
        elif capsule.holds_room and not (before and before.reason):
            self._waits.note(max(capsule.placed_s - capsule.queued_s, 0))


def cluster_gauges(cluster: Cluster) -> Iterator[Gauge]:
    read, totals = cluster.read, cluster.read.totals()
    nodes: dict[tuple[str, ...], float] = {
        ("true",): len(read.nodes) - totals.unready_nodes,
        ("false",): totals.unready_nodes,
    }
    yield Gauge("orbit_nodes", "Nodes, by whether they are ready.", nodes, ("ready",))
    yield Gauge("orbit_missions", "Missions, finished ones included.", {(): len(read.missions)})
    yield Gauge("orbit_ledger_index", "The index of the last commit.", {(): read.index})
    yield Gauge(
        "orbit_capacity", "The allocatable of ready, uncordoned nodes.", by_resource(totals.capacity), ("resource",)
    )
    yield Gauge("orbit_used", "The requests placed on those nodes.", by_resource(totals.used), ("resource",))
    yield Gauge("orbit_pending", "The requests that wait for room.", by_resource(read.pending()), ("resource",))
    yield Gauge(
        "orbit_evictions_held", "Whether too many nodes are silent to evict any.", {(): totals.holds_back_evictions}
    )
