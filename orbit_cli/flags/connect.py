"""Clients with the command's credentials. Those are the same for all of one command, so they are kept here."""

from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import typer

from orbit_api.primitives.address import DEFAULT_CONSTELLATION, DEFAULT_FLEET
from orbit_api.primitives.errors import OrbitError
from orbit_api.primitives.frozen import Labels
from orbit_cli.display.output import note
from orbit_cli.flags import options

if TYPE_CHECKING:
    from orbit_api.client.connections.any_cluster import ClusterClient
    from orbit_api.client.connections.constellation import ConstellationClient
    from orbit_api.client.connections.fleet import FleetClient
    from orbit_api.client.submit.dialer import Dialer
    from orbit_api.client.submit.discovery import Discovery

_OWN_LIST = ("constellation", "kube_context", "slurm")


class Credentials(NamedTuple):
    """The flags from which a Dialer is made, in the order of its arguments."""

    certs: Path | None = None
    kubeconfig: Path | None = None
    contexts: tuple[str, ...] = ()
    slurm_hosts: Labels = Labels()
    state_dir: Path | None = None
    files_store: str = ""
    default_image: str = ""
    files_image: str = ""


_own = Credentials()


def use(credentials: Credentials) -> None:
    global _own
    if credentials.certs:
        from orbit_api.net.tls.certs import Certs

        Certs(credentials.certs)  # So that a fault in them is told as that, and not as a server that did not answer.
    if credentials.files_store:
        from orbit_api.net.bucket import parse_store

        parse_store(credentials.files_store)
    _own = credentials


def certs() -> Path | None:
    return _own.certs


def dialer() -> "Dialer":
    from orbit_api.client.submit.dialer import Dialer

    return Dialer(*_own)


def constellation(*addresses: str, timeout_s: float = 30.0) -> "ConstellationClient":
    return dialer().constellation(*addresses, timeout_s=timeout_s)


def cluster(address: str, timeout_s: float = 30.0) -> "ClusterClient":
    return dialer().cluster(address, timeout_s)


def fleet(*addresses: str, timeout_s: float = 1.0) -> "FleetClient":
    from orbit_api.client.connections.fleet import FleetClient

    return FleetClient(*addresses, timeout_s=timeout_s, certs=_own.certs)


def discovery(context: typer.Context, planes: list[str] | None, named: list[str] | None) -> "Discovery":
    """The clusters to ask. Typed flags win over variables and the profile, so `delete` looks only where it is told."""
    from orbit_api.client.submit.discovery import Discovery

    planes = [] if is_only_named(context) else options.addresses(planes, "--fleet")
    own_list = _own_list(named, _typed_places(context) or _OWN_LIST)
    return Discovery(planes, own_list, _own.state_dir, dialer(), cache(note))


def submit_terms(context: typer.Context, *, tries_default: bool = False) -> dict[str, Any]:
    """The clusters that work can go to, as fields of SubmitTerms. With no flags, these include the default address."""
    planes, only_named = options.addresses(context.params["fleet"], "--fleet"), is_only_named(context)
    named = _own_list(context.params["constellation"], _typed_places(context) if only_named else _OWN_LIST)
    return {
        "planes": planes or ([] if named else [DEFAULT_FLEET]),
        "constellations": named or [DEFAULT_CONSTELLATION] * (tries_default and not planes),
        "only_named": only_named,
        "is_own_list": bool(named),
        **{name: value for name, value in _own._asdict().items() if name != "contexts"},
    }


def namespace_named(context: typer.Context) -> str:
    """The default team: the typed contexts' namespace, if they agree and no other cluster was typed."""
    if _typed_places(context) != ("kube_context",):
        return ""
    with suppress(OrbitError, ModuleNotFoundError):
        from orbit_api.client.kubernetes.connection.kubeconfig import find_access

        if len(namespaces := {find_access(_own.kubeconfig, each).namespace for each in _own.contexts}) == 1:
            return namespaces.pop()
    return ""


def is_only_named(context: typer.Context) -> bool:
    """Whether clusters were typed and --fleet was not, so that work must go there whatever a plane hints."""
    return bool(typed := _typed_places(context)) and "fleet" not in typed


def _own_list(constellations: list[str] | None, flags: tuple[str, ...]) -> list[str]:
    from orbit_api.client.connections.addresses import External
    from orbit_api.model.reports import WorkInterface

    by_flag = {
        "constellation": options.addresses(constellations, "--constellation"),
        "kube_context": [External(WorkInterface.KUBERNETES, name).address for name in _own.contexts],
        "slurm": [External(WorkInterface.SLURM, name).address for name in _own.slurm_hosts],
    }
    return [address for flag in flags for address in by_flag.get(flag, ())]


def _typed_places(context: typer.Context) -> tuple[str, ...]:
    sources = {name: context.get_parameter_source(name) for name in ("fleet", *_OWN_LIST)}
    return tuple(name for name, source in sources.items() if source is not None and source.name == "COMMANDLINE")
