"""Agents that run nothing, around a real Cluster on a clock that the test sets."""

from constellation.core.ledger.identity import LedgerIdentity
from constellation.core.timing import Timing
from orbit_api import CapsuleState, Execution
from orbit_api.model.agents import NodeReport, RunReport
from tests.making import Bench, node


class PretendCluster(Bench):
    """`seen(order)` gives the fields of each run's report. By default all are running and ready."""

    def __init__(self, nodes=3, cpu=8, **settings):
        settings.setdefault("timing", Timing(collect_every_s=1))
        super().__init__(identity=LedgerIdentity("c", "ledger", "lineage"), **settings)
        self.now_s = 1000.0
        self.machines = {f"n{number}": node(f"n{number}", cpu, agent=f"a{number}") for number in range(nodes)}
        self.silent = set()
        self.seen = lambda order: {}
        self.run_for(0.5)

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
        self.take_report(NodeReport(**{"node": machine, "runs": runs} | fields), self.now_s)

    def run_for(self, seconds, check=lambda: None):
        for _ in range(round(seconds * 2)):
            self.now_s += 0.5
            for name in sorted(self.machines.keys() - self.silent):
                self.report(name)
            self.tick(self.now_s)
            self.settle(self.now_s)
            check()
