"""Passes port numbers to a Payload."""

import re
from collections.abc import Mapping
from dataclasses import replace

from orbit_api.model.mission import Module
from orbit_api.model.payload import Payload
from orbit_api.primitives.frozen import Labels

_PORT_REFERENCE = re.compile(r"\$\((PORT\w*)\)")


def with_ports(payload: Payload, module: Module, numbers: Mapping[str, int]) -> Payload:
    """The Payload with the `numbers` of its Module's ports filled into its variables, command and probes.

    Only `ports` get variables. Kubernetes sets none for a containerPort, and a program may react to such a variable.
    """
    passed = module.ports_taken(with_agent=False)
    variables = {each.variable: str(numbers[each.name]) for each in passed}
    if payload.ports and "PORT" not in payload.env:
        variables["PORT"] = variables[payload.ports[0].variable]

    def filled(text: str) -> str:
        return _PORT_REFERENCE.sub(lambda match: variables.get(match[1], match[0]), text)

    readiness, liveness, startup = (
        probe
        and replace(
            probe,
            command=tuple(map(filled, probe.command)),
            port=numbers.get(probe.port_name, probe.port),
            port_name="",
        )
        for probe in (payload.readiness, payload.liveness, payload.startup)
    )
    return replace(
        payload,
        command=tuple(map(filled, payload.command)),
        args=tuple(map(filled, payload.args)),
        env=Labels(variables | {name: filled(value) for name, value in payload.env.items()}),
        readiness=readiness,
        liveness=liveness,
        startup=startup,
    )
