"""`orbit rebalance` and `orbit settle`."""

import json
import time
from collections import Counter
from typing import Annotated

import typer
from typer import Argument, Option

from orbit_api.client.moves import locate as following
from orbit_api.client.moves.one_pass import Move, MoveResult
from orbit_api.client.moves.rebalance import Mover
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_mission, resolved
from orbit_api.model.moves import Taken
from orbit_api.model.proposals import Kind
from orbit_api.primitives.address import DEFAULT_FLEET
from orbit_api.primitives.errors import OrbitError
from orbit_cli.commands.exits import Exit
from orbit_cli.display.output import each_note_once, note, show, show_json, tallied
from orbit_cli.flags import connect, options, times
from orbit_cli.flags.profiles import as_client_of_any_cluster, as_sender
from orbit_cli.flags.refs import ref_from

_REASONS_TOLD = 10


@as_sender
def rebalance(
    context: typer.Context,
    fleet: options.Planes = None,
    constellation: Annotated[
        list[str] | None, Option(metavar="HOST:PORT", help="Move only work that waits here. Repeatable.")
    ] = None,
    team: Annotated[str, Option(help="Only this team's work.")] = "",
    watch: Annotated[bool, Option("--watch", "-w", help="Keep running, and repeat the pass.")] = False,
    every: Annotated[str, Option(help="With --watch: the pause between passes.")] = "5s",
    dry_run: Annotated[bool, Option("--dry-run", help="Say which jobs could move, and move none.")] = False,
    state_dir: options.StateDir = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Move work that was submitted with --movable, and still waits, to clusters where it can start now.

    It also finishes moves that another client began. It exits 6 if one is left in doubt.

    Example: orbit rebalance --fleet 127.0.0.1:7400 --watch
    """
    pause_s, planes = times.seconds(every, "--every"), options.addresses(fleet, "--fleet") or [DEFAULT_FLEET]
    mover = Mover(planes, connect.dialer())
    with each_note_once() as next_round:
        while True:
            sources = connect.discovery(context, None if constellation else planes, constellation)
            moves = []
            try:
                for move in mover.one_pass(sources, team=team, dry_run=dry_run):
                    moves.append(move)
                    _tell(move, output, watch=watch)
            except OrbitError as error:
                if not watch:
                    raise
                note(f"warning: {error}; still watching")
            if not watch:
                break
            time.sleep(pause_s)
            next_round()
    if output is options.Output.JSON:
        show_json(list(map(_as_json, moves)))
    else:
        _sum_up(moves)
    if not dry_run and any(each.result is MoveResult.IN_DOUBT for each in moves):
        raise typer.Exit(Exit.OUTCOME_UNKNOWN)


def _tell(move: Move, output: options.Output, *, watch: bool) -> None:
    if move.result is MoveResult.IN_DOUBT:
        note(
            f"warning: Mission {move.mission} in {move.source} may be moving: {move.reason}; see `orbit settle --help`"
        )
    elif move.result is MoveResult.STAYS:
        return
    elif output is options.Output.TABLE:
        show(f"Mission {move.mission} {move.result.replace('_', ' ')}: {move.source} -> {move.target}")
    elif watch:
        print(json.dumps(_as_json(move)), flush=True)


def _sum_up(moves: list[Move]) -> None:
    staying = [each for each in moves if each.result is MoveResult.STAYS]
    examples = {each.reason: each for each in reversed(staying)}
    for reason, count in Counter(each.reason for each in staying).most_common(_REASONS_TOLD):
        first = examples[reason]
        who = f"and {count - 1} more stay" if count > 1 else f"stays in {first.source}"
        show(f"Mission {first.mission} {who}: {reason}")
    counts = Counter(each.result.replace("_", " ").replace("stays", "stayed") for each in moves)
    note(tallied(counts.items()) or "no movable work is waiting")


def _as_json(move: Move) -> dict[str, object]:
    fields = {"source": move.source, "target": move.target, "result": move.result, "reason": move.reason}
    fields["reason_code"] = move.reason_code
    return {"name": move.mission.name, "team": move.mission.team, **fields}


@as_client_of_any_cluster
def settle(
    context: typer.Context,
    discovery: Discovery,
    name: Annotated[str, Argument(help="The Mission's name.")],
    stays: Annotated[
        bool, Option("--stays", help="The target never had the job. Queue it here again.", **options.TYPED_ONLY)
    ] = False,
    moved: Annotated[
        bool, Option("--moved", help="The target has or had the job. Remove it here.", **options.TYPED_ONLY)
    ] = False,
    team: options.Team = "default",
) -> None:
    """End a move by hand, when the other cluster is gone, was restored, or no longer knows of the move.

    The target is asked once more. If it cannot answer, your flag decides, so first check the target with
    `orbit get missions` and `orbit history`. A wrong --stays runs the work twice, and a wrong --moved loses it.

    Example: orbit settle train --stays --constellation 127.0.0.1:7401
    """
    if stays and moved:
        context.fail("Give --stays or --moved, and not both.")
    ref = resolved(discovery, ref_from([name], team, [Kind.MISSION]))
    endpoint, admitted = find_mission(discovery, ref)
    if not (handover := admitted.handover):
        return show(f"{ref} is in {endpoint.name}, and is not moving")
    with connect.cluster(endpoint.address) as client:
        answer = following.settle(client, admitted, withdraw=True)
        if answer.taken is Taken.UNKNOWN and not (stays or moved):
            cause = f"{handover.constellation} cannot say whether it has {ref} ({answer.reason})"
            raise OrbitError(f"{cause}; look there, and then give --stays or --moved")
        if answer.taken is Taken.UNKNOWN:
            following.settle_by_word(client, admitted, has_moved=moved)
    has_moved = answer.taken is Taken.YES or (answer.taken is Taken.UNKNOWN and moved)
    source, target = (
        (handover.constellation, endpoint.name) if handover.is_arrival else (endpoint.name, handover.constellation)
    )
    return show(f"{ref} {f'has moved to {target}' if has_moved else f'stays in {source}'}")
