"""`orbit token` and `orbit login`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from platformdirs import user_config_path, user_state_path
from typer import Argument, Option

from orbit_api.net.callers import Role
from orbit_api.primitives.checks import check_name
from orbit_api.primitives.errors import Denied, InvalidInput, Unreachable
from orbit_cli.display.output import show, show_json, show_table
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profile_file import Profiles
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.client.connections.constellation import ConstellationClient

DataDir = Annotated[
    Path | None, Option(help="On the head: the Constellation's, in place of credentials. [default: the only one there]")
]


@as_client
def create(
    role: Annotated[str, Option(metavar="node|team|operator|reader", help="What its holder may do.")],
    name: Annotated[str, Option(help="The team or holder. For a node, the only name that it may use.")] = "",
    user: Annotated[str, Option(help="For a team: the one member that it is for.")] = "",
    valid_for: Annotated[
        str, Option(help="How long it can be used. The certificates that it gives outlast it.")
    ] = "24h",
    uses: Annotated[
        int | None,
        Option(min=1, max=2**31, help="How many times it can be used. [default: once, or for nodes any number]"),
    ] = None,
    constellation: options.Constellation = None,
    data_dir: DataDir = None,
) -> None:
    """Print a token that lets a machine or a user join. Keep it secret.

    Example: orbit token create --role team --name ml --user ada
    """
    if not name and role in (Role.TEAM, Role.OPERATOR, Role.READER):
        raise InvalidInput(f"is required with --role {role}", "--name")
    if user and role != Role.TEAM:
        raise InvalidInput("is for --role team", "--user")
    lifetime = timedelta(seconds=times.seconds(valid_for, "--valid-for"))
    with _operator(constellation, data_dir) as client:
        show(client.tokens.create(role, name, user=user, valid_for=lifetime, uses=uses or int(role != Role.NODE)))


@as_client
def list_tokens(
    constellation: options.Constellation = None,
    data_dir: DataDir = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """List the tokens that have not expired, without their secrets.

    Example: orbit token list
    """
    with _operator(constellation, data_dir) as client:
        rows: list[dict[str, object]] = [
            {"id": each.id, "role": each.role, "name": each.name, "user": each.user, "used": each.used}
            | {"uses": each.uses or "any", "expires": each.expires.ToDatetime(UTC).isoformat(timespec="seconds")}
            for each in client.tokens.all()
        ]
    if output is options.Output.JSON:
        show_json(rows)
    else:
        show_table(rows, empty="there is no token")


@as_client
def delete(
    token: Annotated[str, Argument(metavar="ID", help="Its id in `orbit token list`, or the token itself.")],
    constellation: options.Constellation = None,
    data_dir: DataDir = None,
) -> None:
    """End a token. Those who have used it stay in until their certificates are revoked.

    Example: orbit token delete 3f2a9c01b7de
    """
    from orbit_api.net.tls.tokens import ID_LENGTH, Token, digest_of

    token_id = digest_of(Token.parse(token).secret)[:ID_LENGTH] if token.startswith("orbit-") else token
    with _operator(constellation, data_dir) as client:
        client.tokens.delete(token_id)
    show(f"Token {token_id} deleted")


def login(
    addresses: Annotated[list[str], Argument(metavar="ADDRESS...", help="The Constellation, and any standbys.")],
    token: Annotated[str, Option(help="From `orbit token create`.")],
    profile: Annotated[str, Option(help="The profile's name. [default: the Constellation's]")] = "",
) -> None:
    """Trade a token for a certificate, save them as a profile, and use that from now on.

    Example: orbit login head:7401 --token orbit-team-7501-...
    """
    from orbit_api.client.connections.enrolment import enrol
    from orbit_api.net.tls.tokens import ID_LENGTH, Token, digest_of

    dialled, given, profiles = options.addresses(addresses, "ADDRESS"), Token.parse(token), Profiles.read()
    if given.role is Role.NODE:
        raise InvalidInput("is for a node; give it to `orbit node run`", "--token")
    if profile:
        check_name(profile, "--profile")
    folder = user_config_path("orbit") / "certs" / digest_of(given.secret)[:ID_LENGTH]
    name, holder = enrol(dialled, given, folder)
    saved = {"constellation": ",".join(dialled), "certs": str(folder)}
    is_taken = profiles.saved.get(name, saved).get("certs") != saved["certs"]
    profiles.current = profile or (f"{name}-{holder.person}" if is_taken else name)
    profiles.saved[profiles.current] = saved | ({"team": holder.name} if holder.role is Role.TEAM else {})
    profiles.write()
    show(f"Logged in to {name} as {holder}. Profile {profiles.current} is saved and in use")


@contextmanager
def _operator(addresses: list[str] | None, data_dir: Path | None) -> Iterator["ConstellationClient"]:
    try:
        with _connect(addresses, data_dir) as client:
            yield client
    except Denied as error:
        raise Denied(f"{error}; use an operator's --profile or, on the head, --data-dir") from None
    except Unreachable as error:
        advice = "; on the head, give --data-dir and no address" * bool(addresses and not data_dir)
        raise Unreachable(error.address, error.cause + advice) from None


def _connect(addresses: list[str] | None, data_dir: Path | None) -> "ConstellationClient":
    """Connects with the given credentials, or else as an operator through the data directory on the head."""
    from constellation.server.enrolment.own_ca import CA_FOLDER, OPERATOR_FOLDER, SERVED_FILE

    if not (data_dir or addresses or connect.certs()):
        served = sorted(user_state_path("orbit").glob(f"constellations/*/{CA_FOLDER}/{SERVED_FILE}"))
        if served[1:]:
            raise InvalidInput(f"must choose among {', '.join(str(each.parents[1]) for each in served)}", "--data-dir")
        data_dir = served[0].parents[1] if served else None
    if not data_dir:
        return connect.constellation(*options.one_constellation(addresses))
    try:
        address = json.loads((data_dir / CA_FOLDER / SERVED_FILE).read_bytes())["address"]
    except FileNotFoundError:
        raise InvalidInput("has no CA; serve the Constellation with --certs auto", source=str(data_dir)) from None
    except OSError as error:
        raise InvalidInput(
            f"{error.strerror}; run this as the server's account".lower(), source=str(data_dir)
        ) from None
    connect.use(connect.Credentials(data_dir / CA_FOLDER / OPERATOR_FOLDER))
    return connect.constellation(address)
