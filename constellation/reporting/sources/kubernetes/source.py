"""The reporter's view of one cluster: a Reflector for each kind of object, and the reports made from them."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from constellation.reporting.encoder import ReportEncoder
from constellation.reporting.inventory import Identity, check_identity
from constellation.reporting.reporter import Reports
from constellation.reporting.sources.kubernetes.arrivals import Arrivals
from constellation.reporting.sources.kubernetes.inventory import Objects, inventory_of
from constellation.reporting.sources.kubernetes.objects import Json, read_limit_range, read_node, read_pod, read_quota
from constellation.reporting.sources.kubernetes.pools import NodePool
from constellation.reporting.sources.kubernetes.reflector import Reflector
from orbit_api import limits
from orbit_api.checks import check_id, check_text
from orbit_api.frozen import Labels
from orbit_api.model.reports import Health
from orbit_api.transport.kubernetes.client import ApiClient
from orbit_api.transport.tls.certs import Certs

MAINTENANCE_ANNOTATION = "orbit/maintenance"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_ARRIVALS_KEPT_S = 60.0
_REASON_LENGTH = 200


@dataclass(frozen=True, kw_only=True)
class ReporterSettings:
    name: str
    kubeconfig: Path | None
    context: str
    planes: Sequence[str]
    labels: Labels
    team_label: str
    report_every_s: float
    max_unready_percent: int
    certs: Certs | None
    http: str
    insecure: bool
    cluster_id: str
    advertised_context: str
    kept_labels: Sequence[str]
    pools: Sequence[NodePool]
    tolerates_extended_resources: bool | None  # None goes by the nodes' labels.
    maintenance: str

    def __post_init__(self) -> None:
        check_identity(self.name, self.labels)
        check_id(self.cluster_id, "--cluster-id")
        check_text(self.advertised_context, "--advertise-context", longest=limits.CONTEXT_LENGTH)
        check_text(self.maintenance, "--maintenance", longest=_REASON_LENGTH)


class _Namespace(NamedTuple):
    uid: str
    team: str
    maintenance: str


class KubernetesSource:
    def __init__(self, api: ApiClient, settings: ReporterSettings, context: str) -> None:
        self._settings = settings
        self._arrivals = arrivals = Arrivals(max(_ARRIVALS_KEPT_S, 4 * settings.report_every_s))
        self._nodes = Reflector(api, "nodes", read_node)
        self._pods = Reflector(
            api,
            "pods",
            read_pod,
            fields=_UNFINISHED,
            on_new=lambda usage, pod: arrivals.note(usage, pod, time.monotonic()),
        )
        self._quotas = Reflector(api, "resourcequotas", read_quota)
        self._ranges = Reflector(api, "limitranges", read_limit_range, is_optional=True)  # The first role lacks them.
        self._namespaces = Reflector(api, "namespaces", self._read_namespace)
        self.reflectors: list[Reflector[Any]] = [self._nodes, self._pods, self._quotas, self._ranges, self._namespaces]
        epoch = time.time_ns() // 1000
        self._identity = Identity(
            name=settings.name, id=settings.cluster_id, epoch=epoch, labels=settings.labels, context=context
        )
        self._encoder = ReportEncoder(settings.kept_labels)

    @property
    def trouble(self) -> str:
        return next(filter(None, (each.trouble for each in self.reflectors)), "")

    async def latest(self) -> Reports:
        async with self._encoder.lock:
            settings, system = self._settings, self._namespaces.items.get("kube-system", _Namespace("", "", ""))
            self._identity = replace(self._identity, id=settings.cluster_id or system.uid or self._identity.id)
            maintenance = settings.maintenance or system.maintenance
            trouble = f"maintenance: {maintenance}" if maintenance else self.trouble
            objects = Objects(
                list(self._nodes.items.values()),
                list(self._pods.items.values()),
                list(self._quotas.items.values()),
                list(self._ranges.items.values()),
                {name: each.team for name, each in self._namespaces.items.items()},
            )
            arrivals = self._arrivals.listed(time.monotonic())
            inventory = await asyncio.to_thread(inventory_of, objects, settings.pools, settings.max_unready_percent)
            if trouble:
                inventory = replace(inventory, health=Health.DEGRADED, health_reason=trouble)
            if settings.tolerates_extended_resources is not None:
                inventory = replace(inventory, tolerates_extended_resources=settings.tolerates_extended_resources)
            return await self._encoder.write(replace(inventory, arrivals=arrivals), self._identity)

    def _read_namespace(self, namespace: Json) -> _Namespace:
        metadata = namespace["metadata"]
        team = metadata.get("labels", {}).get(self._settings.team_label) or metadata["name"]
        reason = metadata.get("annotations", {}).get(MAINTENANCE_ANNOTATION)
        printable = "".join(each if each.isprintable() and each != "\ufffd" else " " for each in reason or "")
        return _Namespace(
            metadata["uid"], team, "" if reason is None else printable[:_REASON_LENGTH] or "no reason given"
        )
