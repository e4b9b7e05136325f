"""The fields of a manifest that say how its work runs: commands, probes, retries and rollouts."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from orbit_api.errors import InvalidInput, at, quoted
from orbit_api.files.kubernetes import schema
from orbit_api.frozen import Labels
from orbit_api.model.mission import Restart
from orbit_api.model.running import Portion, Probe, Rollout

_REFERENCE = re.compile(r"\$(\$?)\(([\w.-]+)\)")
_DEFAULT_BACKOFF_LIMIT = 6
_MOST_EXPANDED = 128 * 1024  # What Linux allows one argument or variable.


def environment_of(container: schema.Container) -> Labels:
    variables: dict[str, str] = {}
    for each in container.env:
        if each.value is not None:
            variables[each.name] = _expanded(each.value, variables)
    return Labels.parse(variables)


def words_of(container: schema.Container, variables: Labels) -> dict[str, Any]:
    """As fields of a Payload. With no command, the arguments are for the image's own entrypoint."""
    words = tuple(_expanded(word, variables) for word in (*container.command, *container.args))
    return {"command" if container.command else "args": words}


def user_of(container: schema.Container, pod: schema.PodSpec) -> str:
    own, shared = container.security_context, pod.security_context
    user = shared.run_as_user if own.run_as_user is None else own.run_as_user
    group = shared.run_as_group if own.run_as_group is None else own.run_as_group
    return "" if user is None else str(user) if group is None else f"{user}:{group}"


def readiness_of(container: schema.Container) -> Probe | None:
    """HTTPS and gRPC probes only connect."""
    probe = container.readiness_probe
    action = probe and (probe.exec or probe.http_get or probe.tcp_socket or probe.grpc)
    if not probe or not action:
        return None
    with at("readinessProbe"):
        port = {each.name: each.container_port for each in container.ports}.get(str(action.port), action.port)
        if not re.fullmatch("[0-9]{1,9}", str(port)):
            raise InvalidInput(f"the container has no port named {quoted(port)}")
        speaks_http = action is probe.http_get and action.scheme == "HTTP"
        return Probe(
            command=tuple(action.command),
            port=int(port),
            path="/" + quote(action.path.removeprefix("/"), safe="/?&=%:@+,;") if speaks_http else "",
            initial_delay_s=probe.initial_delay_seconds,
            period_s=probe.period_seconds or 10,
            timeout_s=probe.timeout_seconds or 1,
            failures=probe.failure_threshold or 3,
        )


def lifetime_of(kind: str, pod: schema.PodSpec, spec: schema.WorkloadSpec | None) -> dict[str, Any]:
    """As fields of a Module."""
    deadlines = [seconds for seconds in (pod.active_deadline_seconds, spec and spec.active_deadline_seconds) if seconds]
    fields: dict[str, Any] = {
        "restart": pod.restart_policy or (Restart.NEVER if kind == "Job" else Restart.ALWAYS),
        "grace_s": pod.termination_grace_period_seconds,
        "time_limit_s": min(deadlines, default=0),
    }
    if spec is None:
        return fields
    if kind != "Job":
        return fields | {"rollout": _rollout(kind, spec)}
    # Kubernetes retries a Never Job in new pods. Here that is a restart, and only if the manifest asks for it.
    if spec.backoff_limit or fields["restart"] is Restart.ON_FAILURE:
        retries = _DEFAULT_BACKOFF_LIMIT if spec.backoff_limit is None else spec.backoff_limit
        fields |= {"restart": Restart.ON_FAILURE, "max_restarts": retries}
    if spec.completions and spec.completions > spec.parallelism:
        fields["completions"] = spec.completions
    return fields


def _rollout(kind: str, spec: schema.WorkloadSpec) -> Rollout:
    if spec.strategy.type == "Recreate":
        return Rollout(max_unavailable=Portion("100%"))
    asked = (spec.strategy if kind == "Deployment" else spec.update_strategy).rolling_update
    surge, unavailable = ("25%", "25%") if kind == "Deployment" else ("0", "1")
    return Rollout(
        max_surge=asked.max_surge or Portion(surge), max_unavailable=asked.max_unavailable or Portion(unavailable)
    )


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    """$(NAME) is the variable's value, and $$(NAME) the text $(NAME). A name that is not set stays as it is."""
    if sum(len(variables.get(match[2], "")) for match in _REFERENCE.finditer(text)) > _MOST_EXPANDED:
        raise InvalidInput(f"{quoted(text)} expands to more than {_MOST_EXPANDED:,} characters")
    return _REFERENCE.sub(lambda match: match[0][1:] if match[1] else variables.get(match[2], match[0]), text)
