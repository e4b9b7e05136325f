"""`orbit logs`."""

from contextlib import closing
from typing import Annotated

import typer
from typer import Option

from orbit_api.errors import InvalidInput, OrbitError, quoted
from orbit_cli.display.output import note
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client


@as_client
def logs(
    context: typer.Context,
    what: Annotated[list[str], typer.Argument(metavar="[mission] NAME")],
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until its capsules end.")] = False,
    tail: Annotated[int | None, Option(min=0, help="Start with only this many of the last lines.")] = None,
    capsule: Annotated[str, Option(help="Only this capsule's, by name or by slot.")] = "",
    payload: Annotated[str, Option(help="Only this Payload's.")] = "",
    constellation: options.Constellations = None,
    fleet: options.Planes = None,
    team: options.Team = "default",
    state_dir: options.StateDir = None,
) -> None:
    """Print a Mission's output. With several capsules, each line starts with its capsule's name.

    Example: orbit logs train --follow --fleet 127.0.0.1:7400
    """
    from orbit_api.model.keys import MissionKey
    from orbit_api.model.proposals import Kind
    from orbit_api.submission.follower import Follower
    from orbit_api.submission.lookup import find_one
    from orbit_cli.display.logs import Reader
    from orbit_cli.flags.refs import ref_from

    ref = ref_from(what, team, [Kind.MISSION])
    endpoint = find_one(connect.discovery(context, fleet, constellation, state_dir), ref)
    with connect.constellation(endpoint.address) as client:
        modules = [
            m for each in client.snapshot(Kind.MISSION, team=team, mission=ref.name).missions for m in each.modules
        ]
        follower = Follower(
            client, MissionKey(team, ref.name), note, lambda each: capsule in ("", each.name, each.slot)
        )
        follower.look()
        if not follower.tails:
            raise OrbitError(f"{ref} has no capsule{f' {quoted(capsule)}' if capsule else 's'}")
        names = [p.name for module in modules for p in module.all_payloads]
        if payload not in ("", *names):
            raise InvalidInput(f"{quoted(payload)} is not one of: {', '.join(dict.fromkeys(names))}", "--payload")
        has_more_to_come = follow and not capsule and any(each.completions > 1 for each in modules)

        with closing(Reader(follower, payload, prefixes=len(follower.tails) > 1 or has_more_to_come)) as reader:
            missing = reader.show_so_far(tail)
            if follow:
                reader.follow()
            elif missing:
                raise OrbitError("; ".join(list(dict.fromkeys(missing))[:5]))
