"""The fields of a manifest that say how its work runs: commands, ports, probes, retries and rollouts."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from orbit_api.client.kubernetes.formats import schema
from orbit_api.client.kubernetes.formats.variables import probe_command
from orbit_api.model.mission import Restart
from orbit_api.model.running import Port, Portion, Probe, Rollout
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.primitives.frozen import Labels

PROBES = ("readiness", "liveness", "startup")
_SLEEP = re.compile(r"(?:\S*sh -c )?(?:\S*/)?sleep ([0-9]{1,4})s?")
_DEFAULT_BACKOFF_LIMIT = 6


def user_of(container: schema.Container, pod: schema.PodSpec) -> str:
    own, shared = container.security_context, pod.security_context
    user = shared.run_as_user if own.run_as_user is None else own.run_as_user
    group = shared.run_as_group if own.run_as_group is None else own.run_as_group
    return ("" if user is None else str(user)) + ("" if group is None else f":{group}")


def ports_of(pod: schema.PodSpec) -> Iterator[dict[str, tuple[Port, ...]]]:
    """Yields the port fields of each container's Payload, init containers first. A repeated port counts once.

    Nothing forwards a hostPort, so a hostPort that differs from its containerPort is only reserved.
    """
    numbers, names = set[int](), set[str]()

    def new(name: str, number: int) -> tuple[Port, ...]:
        if not 0 < number < 2**16 or number in numbers:
            return ()
        is_usable = re.fullmatch("[a-z0-9-]{1,63}", name) and not name.isdecimal() and name not in names
        numbers.add(number)
        names.add(name)
        return (Port(name=name if is_usable else str(number), number=number),)

    for container in (*pod.init_containers, *pod.containers):
        fields = dict.fromkeys(("ports", "container_ports"), tuple[Port, ...]())
        # TCP first, since proxies need the TCP port's name.
        for each in sorted(container.ports, key=lambda port: port.protocol != "TCP"):
            on_host = pod.host_network or each.host_port == each.container_port
            fields["ports" if on_host else "container_ports"] += new(each.name, each.container_port)
            fields["ports"] += new("", each.host_port)
        yield fields


def probes_of(container: schema.Container) -> dict[str, Any]:
    """The container's probes, as fields of a Payload."""
    return {kind: _probe(container, kind) for kind in PROBES}


def _probe(container: schema.Container, kind: str) -> Probe | None:
    """HTTPS and gRPC probes only connect."""
    probe: schema.Probe | None = getattr(container, f"{kind}_probe")
    action = probe and (probe.exec or probe.http_get or probe.tcp_socket or probe.grpc)
    if not probe or not action:
        return None
    with at(f"{kind}Probe"):
        port = {each.name: each.container_port for each in container.ports}.get(str(action.port), action.port)
        if not re.fullmatch("[0-9]{1,9}", str(port)):
            raise InvalidInput(f"the container has no port named {quoted(port)}")
        speaks_http = action is probe.http_get and action.scheme == "HTTP"
        return Probe(
            command=probe_command(container, action.command),
            port=int(port),
            path="/" + quote(action.path.removeprefix("/"), safe="/?&=%:@+,;") if speaks_http else "",
            initial_delay_s=probe.initial_delay_seconds,
            period_s=probe.period_seconds or 10,
            timeout_s=probe.timeout_seconds or 1,
            failures=probe.failure_threshold or 3,
        )


def sleep_in(hook: schema.Hook | None) -> int | None:
    """The hook's seconds of sleep, or None unless the hook only sleeps."""
    if hook and hook.sleep:
        return hook.sleep.seconds
    match = _SLEEP.fullmatch(" ".join(hook.exec.command)) if hook and hook.exec else None
    return int(match[1]) if match else None


def _stop_delay_s(containers: Sequence[schema.Container]) -> int | None:
    delays = [seconds for each in containers if (seconds := sleep_in(each.lifecycle.pre_stop)) is not None]
    return min(max(delays), limits.STOP_DELAY_S) if delays else None


def lifetime_of(kind: str, pod: schema.PodSpec, spec: schema.WorkloadSpec | None) -> dict[str, Any]:
    """The Module fields for restarts, time limits, stopping and rollouts."""
    deadlines = [seconds for seconds in (pod.active_deadline_seconds, spec and spec.active_deadline_seconds) if seconds]
    fields: dict[str, Any] = {
        "restart": pod.restart_policy or (Restart.NEVER if kind == "Job" else Restart.ALWAYS),
        "grace_s": pod.termination_grace_period_seconds,
        "time_limit_s": min(deadlines, default=0),
        "stop_delay_s": _stop_delay_s(pod.containers),
    }
    if spec is None:
        return fields
    if kind != "Job":
        metadata = spec.template.metadata
        annotations = Labels({key: str(value) for key, value in metadata.annotations.items()})
        return fields | {"rollout": _rollout(kind, spec), "labels": metadata.labels, "annotations": annotations}
    # Kubernetes retries a Never Job in new pods. Here that is a restart, and only if the manifest asks for it.
    asked = min((n for n in (spec.backoff_limit, spec.backoff_limit_per_index) if n is not None), default=None)
    if asked or fields["restart"] is Restart.ON_FAILURE:
        retries = _DEFAULT_BACKOFF_LIMIT if asked is None else asked
        fields |= {"restart": Restart.ON_FAILURE, "max_restarts": retries}
    if spec.completions and (spec.suspend or spec.completions > spec.parallelism):
        fields["completions"] = spec.completions
    return fields


def _rollout(kind: str, spec: schema.WorkloadSpec) -> Rollout:
    recreates = spec.strategy.type == "Recreate"
    asked = (spec.strategy if kind == "Deployment" else spec.update_strategy).rolling_update
    surge, unavailable = ("25%", "25%") if kind == "Deployment" else ("0", "1")
    return Rollout(
        max_surge=Portion("0" if recreates else asked.max_surge or surge),
        max_unavailable=Portion("100%" if recreates else asked.max_unavailable or unavailable),
        min_ready_s=spec.min_ready_seconds or None,
        progress_deadline_s=spec.progress_deadline_seconds,
        in_place=recreates or kind == "StatefulSet",
    )
