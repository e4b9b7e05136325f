"""The gRPC service for history and accounting. It reads one segment at a time, to keep its memory use bounded."""

from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator
from dataclasses import replace

from constellation.server.archiver import Archiver
from constellation.server.runtime import Runtime
from orbit_api import wire
from orbit_api.model.history import EndedRun, HistoryFilter, UsageTotal
from orbit_api.net.callers import Caller
from orbit_api.primitives import limits
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.resources import CPU, GPU, MEMORY, Resources
from orbit_api.v1 import history_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["History"]
_Group = tuple[str, str, tuple[str | None, ...]]  # A team, a user, and the values of some labels.


class HistoryService:
    def __init__(self, runtime: Runtime, archiver: Archiver) -> None:
        self._runtime = runtime
        self._cluster = runtime.cluster
        self._archiver = archiver

    async def ListRuns(self, request: pb.ListRunsRequest, _: Caller) -> AsyncIterator[pb.ListRunsResponse]:
        wanted, ends = self._filter_of(request.filter), set(request.filter.ends)
        left = wanted.limit or None
        async for runs in self._archiver.read(wanted):
            found = [each for each in _passing(runs, wanted) if not ends or each.end in ends][:left]
            for page in wire.pages(found):
                yield pb.ListRunsResponse(runs=page)
            if left and not (left := left - len(found)):
                return

    async def runs(self, wanted: HistoryFilter) -> list[EndedRun]:
        """Returns the matching runs, newest first."""
        pages = self.ListRuns(pb.ListRunsRequest(filter=wire.encode(wanted, pb.HistoryFilter)), Caller())
        return [each async for page in pages for each in wire.decode_each(EndedRun, page.runs, "runs")]

    async def Account(self, request: pb.AccountRequest, _: Caller) -> AsyncIterator[pb.AccountResponse]:
        wanted = replace(self._filter_of(request.filter), slot="", after_index=0)
        ended, tally = self._archiver.read(wanted), _Tally(wanted)
        await anext(ended)
        # Read live runs in the same step as history, so that a run that ends meanwhile counts once.
        self._cluster.advance(self._runtime.now_s())
        so_far = self._cluster.read.runs_so_far()
        async for turn in self._runtime.in_turns(wire.encode(each, pb.EndedRun) for each in so_far):
            tally.add(turn)
        async for runs in ended:
            tally.add(runs)
        for page in wire.pages(wire.encode(each, pb.UsageTotal) for each in tally.totals()):
            yield pb.AccountResponse(totals=page)

    def _filter_of(self, message: pb.HistoryFilter) -> HistoryFilter:
        wanted = wire.decode(HistoryFilter, message)
        return replace(wanted, since_s=max(wanted.since_s, self._archiver.kept_since_s))


class _Tally:
    """Adds up usage directly from messages, because decoding each run would take ten times as long."""

    def __init__(self, period: HistoryFilter) -> None:
        self._period = period
        self._runs = Counter[_Group]()
        self._seconds: dict[_Group, dict[str, float]] = {}  # Each amount, times how long it was held.

    def add(self, runs: Iterable[pb.EndedRun]) -> None:
        since_s, until_s = self._period.since_s, self._period.until_s or float("inf")
        alike: dict[tuple[_Group, str, str, str], list[float]] = {}
        for run in _passing(runs, self._period):
            if (started_s := run.started_s) and (run_s := min(run.ended_s, until_s) - max(started_s, since_s)) >= 0:
                amount = run.requests.get
                values = tuple(map(run.labels.get, self._period.by_labels)) if self._period.by_labels else ()
                key = (run.team, run.user, values), amount(CPU, "0"), amount(GPU, "0"), amount(MEMORY, "0")
                alike.setdefault(key, []).append(run_s)
        for (group, *spelled), runs_s in alike.items():
            self._runs[group] += len(runs_s)
            amounts = Resources.parse(dict(zip((CPU, GPU, MEMORY), spelled, strict=True)))
            seconds, run_s = self._seconds.setdefault(group, dict.fromkeys((CPU, GPU, MEMORY), 0.0)), sum(runs_s)
            for name, amount_held in amounts.items():
                seconds[name] += amount_held * run_s

    def totals(self) -> Iterator[UsageTotal]:
        for group, seconds in sorted(self._seconds.items(), key=lambda each: each[0][:2]):
            team, user, values = group
            yield UsageTotal(
                team=team,
                user=user,
                runs=self._runs[group],
                labels=Labels({k: v for k, v in zip(self._period.by_labels, values, strict=True) if v is not None}),
                cpu_hours=seconds[CPU] / 1000 / 3600,
                gpu_hours=seconds[GPU] / 1000 / 3600,
                memory_gib_hours=seconds[MEMORY] / (1024 * limits.MIB) / 3600,
            )


def _passing(runs: Iterable[pb.EndedRun], wanted: HistoryFilter) -> Iterable[pb.EndedRun]:
    for name in ("mission", "user", "team", "slot"):
        if value := getattr(wanted, name):
            runs = [each for each in runs if getattr(each, name) == value]
    if wanted.after_index:
        runs = [each for each in runs if each.index > wanted.after_index]
    if wanted.until_s:
        runs = [each for each in runs if (each.started_s or each.ended_s) < wanted.until_s]
    return [each for each in runs if each.ended_s >= wanted.since_s]
