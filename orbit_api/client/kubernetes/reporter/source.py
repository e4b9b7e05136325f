"""The reporter's view of one cluster: a Reflector for each kind of object, and the reports made from them."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from orbit_api.client.kubernetes.connection.api_server import ApiClient
from orbit_api.client.kubernetes.connection.cluster_id import cluster_id_in
from orbit_api.client.kubernetes.connection.kubeconfig import find_access
from orbit_api.client.kubernetes.reporter.arrivals import Arrivals
from orbit_api.client.kubernetes.reporter.inventory import Objects, inventory_of
from orbit_api.client.kubernetes.reporter.objects import (
    Json,
    SuspendedJob,
    read_job,
    read_limit_range,
    read_node,
    read_pod,
    read_quota,
)
from orbit_api.client.kubernetes.reporter.pools import NodePool
from orbit_api.client.kubernetes.reporter.reflector import Reflector
from orbit_api.model.reports import WorkInterface
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_id, check_text
from orbit_api.primitives.frozen import Labels
from orbit_api.reporting.encoder import ReportEncoder
from orbit_api.reporting.standalone import REASON_LENGTH, StandaloneSettings, degraded_by
from orbit_api.v1.fleet_pb2 import RegisterRequest

MAINTENANCE_ANNOTATION = "orbit/maintenance"
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
_ARRIVALS_KEPT_S = 60.0


@dataclass(frozen=True, kw_only=True)
class ReporterSettings(StandaloneSettings):
    kubeconfig: Path | None
    context: str
    team_label: str
    cluster_id: str
    advertised_context: str
    pools: Sequence[NodePool]
    tolerates_extended_resources: bool | None  # None means: decide from the nodes' labels.

    def __post_init__(self) -> None:
        super().__post_init__()
        check_id(self.cluster_id, "--cluster-id")
        check_text(self.advertised_context, "--advertise-context", longest=limits.CONTEXT_LENGTH)


@asynccontextmanager
async def open_source(settings: ReporterSettings) -> AsyncIterator["KubernetesSource"]:
    access = find_access(settings.kubeconfig, settings.context)
    async with aclosing(ApiClient(access)) as api:
        yield KubernetesSource(api, settings, settings.advertised_context or access.context)


class _Namespace(NamedTuple):
    id: str
    team: str
    maintenance: str


class KubernetesSource:
    def __init__(self, api: ApiClient, settings: ReporterSettings, context: str) -> None:
        self._settings = settings
        self._arrivals = arrivals = Arrivals(max(_ARRIVALS_KEPT_S, 4 * settings.report_every_s))
        self._nodes = Reflector(api, "nodes", partial(read_node, more_labels=settings.node_labels))
        self._pods = Reflector(
            api,
            "pods",
            read_pod,
            fields=_UNFINISHED,
            on_new=lambda usage, pod: arrivals.note(usage, pod, time.monotonic()),
        )
        self._jobs = Reflector(
            api,
            "jobs",
            read_job,
            api_path="apis/batch/v1",
            on_new=self._note_job,
        )
        self._quotas = Reflector(api, "resourcequotas", read_quota)
        self._ranges = Reflector(api, "limitranges", read_limit_range)
        self._namespaces = Reflector(api, "namespaces", self._read_namespace)
        self.reflectors: list[Reflector[Any]] = [self._nodes, self._pods, self._quotas, self._ranges, self._namespaces]
        self.reflectors.append(self._jobs)
        self._identity = replace(settings.identity(WorkInterface.KUBERNETES), id=settings.cluster_id, context=context)
        self._pools = [replace(each, labels=Labels(each.labels | settings.node_labels)) for each in settings.pools]
        self._encoder = ReportEncoder(settings.kept_labels)

    @property
    def trouble(self) -> str:
        return next(filter(None, (each.trouble for each in self.reflectors)), "")

    def _note_job(self, waiting: SuspendedJob, job: Json) -> None:
        if waiting.pods:
            self._arrivals.note(waiting.pod, job["spec"]["template"], time.monotonic(), waiting.pods)

    def loops(self) -> list[Coroutine[None, None, None]]:
        return [each.run() for each in self.reflectors]

    async def latest(self) -> RegisterRequest:
        async with self._encoder.lock:
            settings, system = self._settings, self._namespaces.items.get("kube-system", _Namespace("", "", ""))
            self._identity = replace(self._identity, id=settings.cluster_id or system.id or self._identity.id)
            trouble = self.trouble
            objects = Objects(
                list(self._nodes.items.values()),
                list(self._pods.items.values()),
                list(self._quotas.items.values()),
                list(self._ranges.items.values()),
                {name: each.team for name, each in self._namespaces.items.items()},
                list(self._jobs.items.values()),
            )
            arrivals = self._arrivals.listed(time.monotonic())
            inventory = await asyncio.to_thread(inventory_of, objects, self._pools, settings.max_unready_percent)
            inventory = degraded_by(inventory, settings.maintenance or system.maintenance, trouble)
            if settings.tolerates_extended_resources is not None:
                inventory = replace(inventory, tolerates_extended_resources=settings.tolerates_extended_resources)
            return await self._encoder.write(replace(inventory, arrivals=arrivals), self._identity)

    def _read_namespace(self, namespace: Json) -> _Namespace:
        metadata = namespace["metadata"]
        team = metadata.get("labels", {}).get(self._settings.team_label) or metadata["name"]
        reason = metadata.get("annotations", {}).get(MAINTENANCE_ANNOTATION)
        printable = "".join(each if each.isprintable() and each != "\ufffd" else " " for each in reason or "")
        return _Namespace(
            cluster_id_in(namespace)[: limits.ID_LENGTH],
            team,
            "" if reason is None else printable[:REASON_LENGTH] or "no reason given",
        )
