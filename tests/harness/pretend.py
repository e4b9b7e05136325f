"""Agents that run nothing, around a real Cluster on a clock that the test sets."""

from datetime import UTC, datetime

from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.queries.listing import Selection
from constellation.core.timing import Timing
from constellation.journal.image import Image
from orbit_api import CapsuleState, Execution
from orbit_api.model.agents import LedgerPosition, NodeReport, RunReport
from orbit_api.model.status import statuses_in
from tests.harness.making import Bench, node, take_snapshot


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


class PretendCluster(Bench):
    """`seen(order)` gives the fields of each run's report. By default all are running and ready.

    `stops_at_s(run)` is when one that was told to stop is gone. By default that is at the next report.
    """

    def __init__(self, nodes=3, cpu=8, **settings):
        settings.setdefault("timing", Timing(collect_every_s=1))
        super().__init__(identity=LedgerIdentity("c", "ledger", "lineage"), **settings)
        self.now_s = settings.get("now_s", 1000.0)
        self.machines = {f"n{number}": node(f"n{number}", cpu, agent=f"a{number}") for number in range(nodes)}
        self.silent = set()
        self.seen = lambda order: {}
        self.stops_at_s = lambda run: 0
        self.run_for(0.5)

    def end_runs(self, code_of):
        """From now on, each run ends with `code_of(capsule)`, or goes on if that is None."""

        def seen(order):
            if (code := code_of(order.capsule)) is None:
                return {"execution": Execution(ready=True, started_at=moment(order.capsule.placed_s))}
            execution = Execution(
                started_at=moment(order.capsule.placed_s), finished_at=moment(self.now_s), exit_code=code
            )
            state, reason = (CapsuleState.FAILED, f"Error: code {code}") if code else (CapsuleState.SUCCEEDED, "")
            return {"state": state, "reason": reason, "execution": execution}

        self.seen = seen

    def status(self, name, team="default"):
        return next(statuses_in(take_snapshot(self, Selection(team=team, mission=name), self.now_s)))

    def ended(self, name=""):
        return [each for each in self.ledger.history.unarchived if name in ("", each.mission)]

    def stored(self):
        """The ledger as a journal would give it back."""
        return Image.of_records(self.identity, self.ledger.index, self.ledger.records()).load("test")

    def restarted(self):
        """A new Cluster from what a journal would hold, with the same machines."""
        other = PretendCluster(0, ledger=self.stored(), timing=self.timing, now_s=self.now_s)
        other.machines, other.now_s = self.machines, self.now_s
        return other

    def all_orders(self):
        return [order for name, each in self.machines.items() for order in self.orders(name, each.agent)]

    def report(self, name, **fields):
        machine = self.machines[name]
        runs = tuple(
            RunReport(
                run_id=order.run_id,
                **{"state": CapsuleState.RUNNING, "execution": Execution(ready=True)} | self.seen(order),
            )
            for order in self.orders(name, machine.agent)
        )
        slow = (each for each in self.state.stopping.on(name) if self.now_s < self.stops_at_s(each))
        runs += tuple(RunReport(run_id=self.run_id(each.capsule), state=CapsuleState.STOPPING) for each in slow)
        obeyed = LedgerPosition(ledger_id=self.identity.id, index=self.ledger.index)
        self.take_report(NodeReport(**{"node": machine, "runs": runs, "obeyed": obeyed} | fields), self.now_s)

    def run_for(self, seconds, check=lambda: None):
        for _ in range(round(seconds * 2)):
            self.now_s += 0.5
            for name in sorted(self.machines.keys() - self.silent):
                self.report(name)
            self.tick(self.now_s)
            self.settle(self.now_s)
            check()
