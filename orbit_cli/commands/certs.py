"""`orbit certs`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orbit_api.errors import InvalidInput
from orbit_api.transport.callers import Role
from orbit_cli.display.output import counted, show
from orbit_cli.flags import options

_CA_LIFETIME = timedelta(days=3653)


def init(
    folder: Annotated[Path, Argument(help="Where to put ca.crt and ca.key.")],
    only_for: Annotated[str, Option(metavar="NAME", help="The one Constellation that it may vouch for.")] = "",
) -> None:
    """Make a certificate authority that lasts ten years. No server needs its key.

    Example: orbit certs init ca
    """
    from orbit_api.transport.tls.authority import make_authority

    make_authority(folder, only_for, _CA_LIFETIME)
    show(f"A CA is in {folder}")


def issue(
    folder: Annotated[Path, Argument(help="Where to put it, for --certs. One that is there is renewed.")],
    ca: Annotated[Path, Option(metavar="DIR", help="The CA's folder.")],
    role: Annotated[Role, Option(help="What its holder may do.")],
    name: Annotated[str, Option(help="The team, Constellation or node that it is for, or else who holds it.")],
    host: Annotated[
        list[str] | None, Option(help="For a server: a name or IP address that clients dial. [default: loopback]")
    ] = None,
    valid_for: Annotated[str, Option(help="How long it lasts.")] = "365d",
) -> None:
    """Issue a certificate with a role and a name.

    Example: orbit certs issue eu-1 --ca ca --role constellation --name eu-1 --host eu-1.example.org
    """
    from orbit_api.transport.tls import authority

    hosts = options.split(host)
    if role in authority.SERVERS:
        hosts = hosts or ["127.0.0.1", "::1", "localhost"]
    elif hosts:
        raise InvalidInput(f"is for servers, and a {role} is not one", "--host")
    until = authority.issue(ca, folder, role, name, hosts, timedelta(seconds=options.seconds(valid_for, "--valid-for")))
    show(f"{folder} is for {role} {name}, until {until:%Y-%m-%d %H:%M} UTC")


def trust(
    folder: Annotated[Path, Argument(help="A folder for --certs.")],
    files: Annotated[list[Path], Argument(metavar="CA.crt...", help="Other CAs' certificates.")],
) -> None:
    """Trust more CAs, such as a Constellation's own.

    Example: orbit certs trust plane eu-1-ca/ca.crt
    """
    from orbit_api.transport.tls import authority

    show(f"{folder} trusts {counted(authority.trust(folder, files), 'CA')}")
