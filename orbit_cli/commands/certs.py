"""`orbit certs`."""

from datetime import timedelta
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from orbit_api.net.callers import Caller, Role
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.output import counted, show
from orbit_cli.flags import options, times


def init(
    folder: Annotated[Path, Argument(help="Where to put ca.crt and ca.key.")],
    only_for: Annotated[str, Option(metavar="NAME", help="The one Constellation that it may vouch for.")] = "",
) -> None:
    """Make a certificate authority that lasts ten years. No server needs its key.

    Example: orbit certs init ca
    """
    from orbit_api.net.tls.authority import CA_LIFETIME, make_authority

    make_authority(folder, only_for, CA_LIFETIME)
    show(f"A CA is in {folder}")


def issue(
    folder: Annotated[Path, Argument(help="The folder to write, for --certs. A certificate there is renewed.")],
    ca: Annotated[Path, Option(metavar="DIR", help="The CA's folder.")],
    role: Annotated[Role, Option(help="What its holder may do.")],
    name: Annotated[str, Option(help="The team, Constellation or node that it is for, or else who holds it.")],
    host: Annotated[
        list[str] | None, Option(help="For a server: a name or IP address that clients dial. [default: loopback]")
    ] = None,
    valid_for: Annotated[str, Option(help="How long it lasts.")] = "365d",
    user: Annotated[str, Option(help="For a team's certificate: the one member that it is for.")] = "",
) -> None:
    """Issue a certificate with a role and a name.

    Example: orbit certs issue eu-1 --ca ca --role constellation --name eu-1 --host eu-1.example.org
    """
    from orbit_api.net.tls import authority

    hosts = options.split(host)
    if role in authority.SERVERS:
        hosts = hosts or ["127.0.0.1", "::1", "localhost"]
    elif hosts:
        raise InvalidInput(f"is for servers, and a {role} is not one", "--host")
    if user and role is not Role.TEAM:
        raise InvalidInput("is for --role team; any other certificate's --name is its user", "--user")
    lifetime = timedelta(seconds=times.seconds(valid_for, "--valid-for"))
    until = authority.issue(ca, folder, role, name, hosts, lifetime, user)
    show(f"{folder} is for {Caller(role, name, user=user)}, until {until:%Y-%m-%d %H:%M} UTC")


def revoke(
    ca: Annotated[Path, Option(metavar="DIR", help="The CA's folder.")],
    certificates: Annotated[
        list[Path] | None, Argument(metavar="[CERTIFICATE]...", help="A holder's folder, or its tls.crt.")
    ] = None,
    role: Annotated[Role | None, Option(help="With --name: revoke all of that holder's certificates.")] = None,
    name: Annotated[str, Option(help="The holder's name.")] = "",
    user: Annotated[str, Option(help="With --role team: only this member's certificates.", **options.TYPED_ONLY)] = "",
    into: Annotated[
        list[Path] | None, Option(metavar="DIR", help="A server's --certs folder, to put the list in. Repeatable.")
    ] = None,
) -> None:
    """Withdraw certificates. A server denies them, and ends their streams, once the list is in its --certs folder.

    Example: orbit certs revoke --ca ca --role team --name ml --into eu-1
    """
    from constellation.server.enrolment.own_ca import SERVED_FILE
    from orbit_api.net.tls import authority
    from orbit_api.net.tls.certs import Certs

    if bool(role) != bool(name) or not (role or certificates) or (user and not role):
        raise InvalidInput("name a certificate, or give both --role and --name")
    issued = authority.issued_to(ca, role, name, user) if role else []
    if role and not issued:
        raise InvalidInput(
            f"has no record of a certificate for {Caller(role, name, user=user)}; give its file instead", source=str(ca)
        )
    folders = [Certs(each).folder for each in into or ()]
    listed = authority.revoke(ca, paths := [*(certificates or ()), *issued])
    for folder in folders:
        authority.trust(folder, [listed])
    show(f"{counted(len(paths), 'certificate')} revoked, in {', '.join(map(str, [ca, *folders]))}")
    if (ca / SERVED_FILE).exists():
        show("The Constellation whose CA this is denies them from now on, as do its standbys")
        return
    show(f"For each {'other ' * bool(folders)}server to deny them, run there: orbit certs trust CERTS_FOLDER {listed}")


def trust(
    folder: Annotated[Path, Argument(help="A folder for --certs.")],
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Other CAs' certificates, or any CA's revocation list.")
    ],
) -> None:
    """Trust more CAs, such as a Constellation's own, or take up a CA's revocations.

    Example: orbit certs trust plane eu-1-ca/ca.crt
    """
    from orbit_api.net.tls import authority

    show(f"{folder} trusts {counted(authority.trust(folder, files), 'CA')}")
