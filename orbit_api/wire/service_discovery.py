"""Endpoints in the forms that Prometheus and Traefik read, from a file or over HTTP."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from orbit_api.model.keys import MAIN
from orbit_api.model.services import ServiceEndpoint

Located = Iterable[tuple[str, ServiceEndpoint]]  # Each endpoint with the name of its Constellation.


def for_prometheus(endpoints: Located) -> list[Any]:
    return [
        {
            "targets": [each.address],
            "labels": {
                "__meta_orbit_constellation": constellation,
                **{
                    f"__meta_orbit_{name}": getattr(each, name)
                    for name in ("team", "mission", "module", "port_name", "capsule", "node")
                },
            },
        }
        for constellation, each in sorted(endpoints)
    ]


def for_traefik(endpoints: Located) -> dict[str, Any]:
    """Only services, each for HTTP and TCP. The operator defines the routers, so no team can take another's traffic."""
    addresses: dict[str, list[str]] = {}
    for _, each in sorted(endpoints):
        addresses.setdefault(_traefik_name(each), []).append(each.address)

    def services(key: str, scheme: str) -> dict[str, Any]:
        servers = {name: [{key: scheme + address} for address in listed] for name, listed in addresses.items()}
        return {"services": {name: {"loadBalancer": {"servers": each}} for name, each in servers.items()}}

    return {"http": services("url", "http://"), "tcp": services("address", "")} if addresses else {}


def _traefik_name(endpoint: ServiceEndpoint) -> str:
    """TEAM_MISSION_PORT, with any Module but `main` before the port. Escaping keeps different names distinct."""
    parts = endpoint.team, endpoint.mission, *[endpoint.module] * (endpoint.module != MAIN), endpoint.port_name
    return "_".join(re.sub(r"[^a-z0-9-]", lambda match: f"U{ord(match[0]):x}U", each) for each in parts)


FORMATS: dict[str, Callable[[Located], object]] = {"prometheus": for_prometheus, "traefik": for_traefik}
