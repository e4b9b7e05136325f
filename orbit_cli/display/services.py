"""How services' endpoints, versions and budgets are listed."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, fields
from datetime import datetime

from orbit_api.model.mission import Module
from orbit_api.model.payload import Payload
from orbit_api.model.records import Snapshot
from orbit_api.model.services import RESTARTED_AT, ServiceEndpoint, ServiceVersion
from orbit_cli.display.item import Item


def endpoint_items(endpoints: Iterable[ServiceEndpoint]) -> Iterator[Item]:
    for each in endpoints:
        row: dict[str, object] = {"name": each.mission, "team": each.team, "port": each.port_name}
        row |= {"address": each.address, "capsule": each.capsule, "node": each.node}
        yield Item({"name": each.mission, "address": each.address, **asdict(each)}, row)


def budget_items(snapshot: Snapshot) -> Iterator[Item]:
    for budget, status in zip(snapshot.disruption_budgets, snapshot.disruption_statuses, strict=True):
        row: dict[str, object] = {"name": budget.name, "team": budget.team}
        row |= {"min_available": budget.min_available or "", "max_unavailable": budget.max_unavailable or ""}
        row |= {"replicas": status.replicas, "available": status.available}
        row["may_go"] = max(status.available - status.least, 0)
        yield Item(row, row)


def version_items(versions: Sequence[ServiceVersion]) -> Iterator[Item]:
    for before, version in zip([None, *versions], versions, strict=False):
        payloads = [payload for module in version.modules for payload in module.payloads]
        replaced = datetime.fromtimestamp(version.replaced_s).astimezone().isoformat(timespec="seconds")
        runs = [" ".join(filter(None, (each.image, *each.command, *each.args))) for each in payloads]
        changed = list(dict.fromkeys(_changes(before.modules, version.modules))) if before else []
        data = {"version": version.number, "replaced_at": replaced if version.replaced_s else "", "user": version.user}
        row = {"version": version.number, "replaced": data["replaced_at"] or "(current)", "user": version.user}
        yield Item(
            data | {"changed": changed, "runs": runs},
            row | {"changed": ", ".join(changed), "runs": "; ".join(runs)[:80]},
        )


def _changes(before: Sequence[Module], after: Sequence[Module]) -> Iterator[str]:
    """The names of the fields that changed, without their values, which may be secret."""
    earlier = {each.name: each for each in before}
    if earlier.keys() != {each.name for each in after}:
        yield "modules"
    for old, new in ((earlier[each.name].counted_as(each), each) for each in after if each.name in earlier):
        for name in _differing(old, new):
            if name == "payloads" and len(old.payloads) == len(new.payloads):
                yield from (each for pair in zip(old.payloads, new.payloads, strict=True) for each in _differing(*pair))
            elif name == "annotations" and new.annotations.get(RESTARTED_AT) not in (
                None,
                old.annotations.get(RESTARTED_AT),
            ):
                yield "restarted"
            else:
                yield name


def _differing(old: Module | Payload, new: Module | Payload) -> list[str]:
    return [each.name for each in fields(old) if getattr(old, each.name) != getattr(new, each.name)]
