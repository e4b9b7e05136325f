"""Flags that servers share, with one another and with the commands that stand in for them."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_label_key, check_size
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_cli.flags import options

if TYPE_CHECKING:
    from constellation.core.scheduler.queue.order import QueueOrder
    from orbit_api.net.tls.certs import Certs

Listen = Annotated[str, Option(metavar="HOST:PORT", help="Where to serve. Port 0 takes a free one.")]
Http = Annotated[str, Option(metavar="HOST:PORT", help="Where to serve metrics, health checks and the page.")]
Insecure = Annotated[bool, Option("--insecure", help="Allow plaintext on any address, and let in all who reach it.")]
KeepLabel = Annotated[list[str] | None, Option(metavar="KEY,...", help="A node label that summaries must never drop.")]
Label = Annotated[list[str] | None, Option(metavar="KEY=VALUE", help="A label for selectors. Repeatable.")]
ReportEvery = Annotated[str, Option(help="The time between reports to each plane.")]
MaxUnreadyPercent = Annotated[
    int, Option(min=0, max=100, help="Report the cluster as degraded if more nodes are not ready.")
]
Etcd = Annotated[
    list[str] | None,
    Option(metavar="HOST:PORT", help="Keep the journal in etcd, which allows standbys. Repeatable."),
]
EtcdCerts = Annotated[Path | None, Option(metavar="DIR", help="As --certs, for the link to etcd.")]
POLICY_HELP = "pack, best-fit, first-fit or spread."
ORDER_HELP = "fair, by shares and waits, or fifo, by arrival. Both backfill."


def certs_in(folder: Path | None) -> "Certs | None":
    from orbit_api.net.tls.certs import Certs

    return Certs(folder) if folder else None


def etcd_members(values: list[str] | None, certs: Path | None) -> list[str]:
    """Reads etcd's addresses, which can also be written as URLs."""
    members = options.split(values)
    if not certs and any(each.startswith("https://") for each in members):
        raise InvalidInput("https needs --etcd-certs", "--etcd")
    return options.addresses([re.sub("^https?://|/$", "", each) for each in members] or values, "--etcd")


def known_order(name: str) -> "QueueOrder":
    from constellation.core.scheduler.queue.order import QueueOrder

    if name.lower() not in list(QueueOrder):
        raise InvalidInput(f"{quoted(name)} is not one of {', '.join(QueueOrder)}", "--order")
    return QueueOrder(name.lower())


def known_policy(name: str) -> str:
    from constellation.core.scheduler.placement.policies.catalogue import POLICIES

    if name not in POLICIES:
        raise InvalidInput(f"{quoted(name)} is not one of {', '.join(POLICIES)}", "--policy")
    return name


def label_keys(values: list[str] | None) -> list[str]:
    check_size(keys := options.split(values), limits.RULES, "--keep-label")
    for key in keys:
        check_label_key(key, "--keep-label")
        if "=" in key:
            raise InvalidInput(f"takes a label's key alone, such as {key.partition('=')[0]}", "--keep-label")
    return keys
