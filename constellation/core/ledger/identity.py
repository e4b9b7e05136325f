"""A ledger's identity, and the check that an agent's last orders came from this ledger's history."""

from collections.abc import Collection
from typing import NamedTuple

from orbit_api.model.agents import LedgerPosition, NodeReport
from orbit_api.primitives.errors import OrbitError


class LedgerIdentity(NamedTuple):
    """A restore keeps the `lineage`, by which agents know their runs, and makes a new `id`."""

    name: str = ""
    id: str = ""
    lineage: str = ""


class OtherLedger(OrbitError):
    """An agent follows another ledger, which this ledger was not restored from."""


class WentBack(OrbitError):
    """An agent has seen commits that this ledger lacks, as when its disk or etcd is put back from a snapshot."""


def check_follows_on(report: NodeReport, start: LedgerPosition, replaces: Collection[str]) -> None:
    """Raises OtherLedger or WentBack unless a ledger whose term began at `start` may give the agent orders.

    `replaces` names the ledgers that the operator has given up.
    """
    last, node = report.obeyed, report.node.name
    if last.lineage not in ("", start.lineage) and report.constellation and last.ledger_id not in replaces:
        this = f"{start.ledger_id}, which was not restored from it" if start.lineage else "one with no journal"
        raise OtherLedger(f"node {node} holds work of ledger {last.ledger_id}, and this is {this}. {_advice(last)}")
    seen = next((each for each in (last, *report.left) if each.lineage == start.lineage), None)
    if not seen or not seen.lineage or seen.term == start.term:
        return
    if seen.ledger_id != start.ledger_id and seen.index > start.index and seen.ledger_id not in replaces:
        raise OtherLedger(f"node {node} follows ledger {seen.ledger_id}, a later restore of this one. {_advice(seen)}")
    if seen.index > start.index or (seen.ledger_id == start.ledger_id and seen.epoch > start.epoch):
        raise WentBack(
            f"node {node} has had orders from index {seen.index} of epoch {seen.epoch}, "
            f"and the journal was opened at index {start.index} of epoch {start.epoch}"
        )


def _advice(seen: LedgerPosition) -> str:
    return (
        "Its work goes on. Serve from the right --data-dir or --etcd, or restore a backup; "
        f"to stop that work instead, serve with --replaces-ledger {seen.ledger_id}"
    )
