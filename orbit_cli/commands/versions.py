"""`orbit versions`."""

from collections import Counter
from collections.abc import Iterator

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.submit.discovery import Discovery
from orbit_api.model.proposals import Kind
from orbit_api.primitives.errors import OrbitError
from orbit_api.primitives.version import VERSION
from orbit_cli.display.output import note, show_json, show_table
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

Row = dict[str, object]


@as_client
def versions(discovery: Discovery, output: options.Format = options.Output.TABLE) -> None:
    """List which version of Orbit each plane, Constellation, reporter and agent runs, to follow an upgrade.

    Example: orbit versions --fleet 127.0.0.1:7400
    """
    rows = [_row("client", "", VERSION)]
    for address in discovery.planes:
        rows += (each for each in _of_plane(address) if each not in rows)
    rows += (row for _, listed in sorted(discovery.ask_each(_of_constellation).items()) for row in listed)
    (show_json if output is options.Output.JSON else show_table)(rows)


def _row(kind: str, name: str, version: str, count: int = 1) -> Row:
    return {"kind": kind, "name": name, "version": version or "unknown", "count": count}


def _of_plane(address: str) -> Iterator[Row]:
    """The versions of a plane and of its reporters, which cannot be asked directly."""
    try:
        with connect.fleet(address, timeout_s=5) as plane:
            roster = plane.constellations(brief=True)
    except OrbitError as error:
        note(f"warning: the fleet plane {error}")
        return
    yield _row("plane", address, roster.version)
    summaries = (member.summary for member in roster.constellations)
    yield from (_row("reporter", each.name, each.version) for each in summaries if not each.address)


def _of_constellation(client: ConstellationClient) -> list[Row]:
    status = client.status()
    agents = Counter(each.agent_version for each in client.snapshot(Kind.NODE).nodes if each.agent)
    own = _row("constellation", status.name, status.version)
    return [own, *(_row("agent", status.name, version, count) for version, count in sorted(agents.items()))]
