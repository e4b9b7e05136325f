"""Flags that several commands share, and the reading of flags' values."""

from collections.abc import Iterable
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Context, Option

from orbit_api.primitives.address import DEFAULT_CONSTELLATION, DEFAULT_FLEET, parse_address
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules import selectors
from orbit_api.rules.constraints import (
    AffinityTerm,
    Taint,
    TaintEffect,
    Toleration,
    parse_taint,
    parse_toleration,
)
from orbit_api.rules.resources import Resources, parse_amount


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"


# For a flag that chooses what to stop, delete, revoke or give up, which a stray variable must never do.
TYPED_ONLY: dict[str, Any] = {"allow_from_autoenv": False}

Format = Annotated[Output, Option("--output", "-o", help="A table for people, or JSON for programs.")]
Planes = Annotated[
    list[str] | None,
    Option("--fleet", metavar="HOST:PORT", help=f"A fleet plane. Repeat it for several. [default: {DEFAULT_FLEET}]"),
]
Constellation = Annotated[
    list[str] | None,
    Option(
        "--constellation",
        metavar="HOST:PORT",
        help=f"The Constellation. Repeat it for its standbys. [default: {DEFAULT_CONSTELLATION}]",
    ),
]
Certs = Annotated[
    Path | None, Option("--certs", metavar="DIR", help="A folder with ca.crt, tls.crt and tls.key, for mutual TLS.")
]
Constellations = Annotated[
    list[str] | None,
    Option(
        "--constellation",
        metavar="HOST:PORT",
        help=f"A Constellation. Repeat it for several. [default: {DEFAULT_CONSTELLATION}, without --fleet]",
    ),
]
Kubeconfig = Annotated[
    Path | None, Option(help="For Kubernetes clusters. [default: $KUBECONFIG, or else ~/.kube/config]")
]
KubeContexts = Annotated[
    list[str] | None, Option("--kube-context", metavar="CONTEXT", help="A Kubernetes cluster of yours. Repeatable.")
]
SlurmHosts = Annotated[
    list[str] | None,
    Option("--slurm", metavar="NAME[=HOST]", help="A Slurm cluster of yours, and where ssh reaches it. Repeatable."),
]
Files = Annotated[
    list[Path],
    Option("--file", "-f", metavar="PATH", help="YAML, JSON or CSV; a folder of them; or - for standard input."),
]
Team = Annotated[str, Option("--team", help="The team.")]
FilesTeam = Annotated[str, Option("--team", help="The team for objects that name none.")]
Selector = Annotated[
    list[str] | None,
    Option(
        "--selector",
        metavar="SELECTOR",
        help="Labels that the cluster must have, as for kubectl: a=b, a!=b, a in (b,c), a, !a.",
    ),
]
Prefer = Annotated[
    list[str] | None,
    Option("--prefer", metavar="KEY=VALUE", help="Rank clusters with this label first. Repeatable."),
]
UploadFolder = Annotated[
    Path | None, Option("--upload", metavar="DIR", help="A folder to send, which becomes the working directory.")
]
Interactive = Annotated[bool, Option("--interactive", "-i", help="Pass standard input on to it.")]
Tty = Annotated[bool, Option("--tty", "-t", help="Give it a terminal, with your keys.")]
FilesStore = Annotated[
    str, Option(metavar="s3://BUCKET/PREFIX", help="Where uploads and downloads go, for Kubernetes clusters.")
]
DefaultImage = Annotated[str, Option(metavar="IMAGE", help="In Kubernetes, the image for work that has none.")]
FilesImage = Annotated[
    str, Option(metavar="IMAGE", help="In Kubernetes, the image that copies files. It needs sh, curl and tar.")
]
Movable = Annotated[bool, Option("--movable", help="Let the job move to another cluster while it waits.")]
DryRun = Annotated[bool, Option("--dry-run", help="Say what would happen, and change nothing.")]
DeleteVolumes = Annotated[
    bool, Option("--delete-volumes", help="In Kubernetes, delete volume claims too, with their data.", **TYPED_ONLY)
]
IgnoreBudget = Annotated[bool, Option("--ignore-budget", help="Go on even if the team would pass its budget.")]
StateDir = Annotated[
    Path | None,
    Option(help="Where this client remembers addresses and submissions. [default: the user's state directory]"),
]


def split(values: Iterable[str] | None) -> list[str]:
    """A flag that repeats may also hold several values, with commas between."""
    return [part.strip() for value in values or () for part in value.split(",") if part.strip()]


def address(value: str, flag: str) -> str:
    with at(flag):
        return parse_address(value)


def is_given(context: Context, parameter: str) -> bool:
    """Whether a flag, a variable or a profile gave the value."""
    return (source := context.get_parameter_source(parameter)) is not None and source.name != "DEFAULT"


def addresses(values: Iterable[str] | None, flag: str) -> list[str]:
    found = list(dict.fromkeys(address(value, flag) for value in split(values)))
    if values and not found:
        raise InvalidInput("is empty", flag)
    return found


def one_constellation(values: Iterable[str] | None) -> list[str]:
    return addresses(values, "--constellation") or [DEFAULT_CONSTELLATION]


def slurm_hosts(values: Iterable[str] | None) -> Labels:
    """Reads NAME[=HOST] values. An empty host means this machine."""
    hosts = labels([each if "=" in each else f"{each}=" for each in split(values)], "--slurm")
    for host in hosts.values():
        from orbit_api.client.slurm.connection import check_host

        with at("--slurm"):
            check_host(host)
    return hosts


def labels(values: Iterable[str] | None, flag: str) -> Labels:
    found: dict[str, str] = {}
    for pair in split(values):
        key, equals, value = pair.partition("=")
        if not equals or not key or key.endswith("!") or found.setdefault(key, value) != value:
            raise InvalidInput(f"{quoted(pair)} must be KEY=VALUE, with each key once", flag)
    return Labels.parse(found)


def cluster_terms(selector: Iterable[str] | None, prefer: Iterable[str] | None) -> dict[str, Any]:
    """--selector and --prefer, as fields of a Question or of SubmitTerms."""
    with at("--selector"):
        equal, others = selectors.Selector.parse(",".join(selector or ()))
    with at("--prefer"):
        wishes = selectors.requirements_in(",".join(prefer or ()))
    return {"selector": equal, "selector_requirements": others, "prefer": wishes}


def node_terms(node_selector: Iterable[str] | None) -> tuple[Labels, tuple[AffinityTerm, ...]]:
    with at("--node-selector"):
        equal, others = selectors.Selector.parse(",".join(node_selector or ()))
        return equal, (AffinityTerm(others),) if others else ()


def amounts(pairs: Iterable[str] | None, flag: str, **own_flags: str) -> Resources:
    """NAME=AMOUNT pairs, and the resources that have a flag of their own name."""
    spelled = labels(pairs, flag)
    with at(flag):
        found = dict(Resources.parse(spelled))
    return Resources(found | {name: amount(name, text, f"--{name}") for name, text in own_flags.items() if text})


def amount(resource: str, value: str, flag: str) -> int:
    with at(flag):
        return parse_amount(value, Resources.unit(resource))


def taints(values: Iterable[str] | None, flag: str) -> tuple[Taint, ...]:
    with at(flag):
        return tuple(
            Taint(key, value or "", effect or TaintEffect.NO_SCHEDULE)
            for key, value, effect in map(parse_taint, split(values))
        )


def tolerations(values: Iterable[str] | None, flag: str) -> tuple[Toleration, ...]:
    with at(flag):
        return tuple(map(parse_toleration, split(values)))
