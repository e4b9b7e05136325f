"""Shows objects as YAML that `orbit apply` accepts."""

import sys
from collections.abc import Mapping
from dataclasses import replace

import yaml

from orbit_api.client.files.native import as_document
from orbit_api.client.submit.lookup import specs_in
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.model.node import Node
from orbit_api.model.proposals import Kind, Ref
from orbit_api.model.records import Snapshot
from orbit_api.primitives.errors import InvalidInput, at
from orbit_cli.display.output import counted, note

_NEVER_APPLIED = {
    Kind.CAPSULE: "a capsule belongs to its Mission; get that",
    Kind.SECRET: "a Secret's values cannot be read back",
}


def show_specs(snapshots: Mapping[Endpoint, Snapshot], kind: Kind, name: str) -> None:
    if kind in _NEVER_APPLIED:
        raise InvalidInput(_NEVER_APPLIED[kind], "-o yaml")
    specs = [spec for _, snapshot in sorted(snapshots.items()) for spec in specs_in(snapshot, kind)]
    specs = [each for each in specs if name in ("", each.name, kind is Kind.FAIR_SHARE and Ref.to(each).team)]
    if agents := sum(isinstance(each, Node) and bool(each.agent) for each in specs):
        note(f"warning: {counted(agents, 'node')} left out, which only an agent's flags can set")
    documents = []
    for spec in (each for each in specs if not (isinstance(each, Node) and each.agent)):
        with at(str(Ref.to(spec))):
            documents.append(
                as_document(
                    replace(spec, cordoned=spec.cordoned or None, draining=False, downtime="")
                    if isinstance(spec, Node)
                    else spec
                )
            )
    if not specs:
        note("nothing found")
    yaml.safe_dump_all(documents, sys.stdout, sort_keys=False, width=sys.maxsize)
