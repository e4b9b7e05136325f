"""`orbit exec`."""

import secrets
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from typing import Annotated

import typer
from typer import Argument, Option

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.jobs.log_cursor import READ_WAIT_S, LogCursor
from orbit_api.client.jobs.step import TaskOutput, run_step
from orbit_api.client.submit.lookup import find_one, resolved_task
from orbit_api.model.keys import MissionKey
from orbit_api.model.proposals import Kind, Ref
from orbit_api.model.records import Capsule, CapsuleState
from orbit_api.model.transfers import Input, Session
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import AgentSilent, InvalidInput, OrbitError, Overloaded, Unreachable, quoted
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.commands.signals import Cancelled, Signals
from orbit_cli.display.keyboard import InputSender, own_terminal
from orbit_cli.display.log_printer import Printer
from orbit_cli.display.output import note
from orbit_cli.display.task_printer import TaskPrinter
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client
from orbit_cli.flags.refs import ref_from

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


@as_client
def enter(
    context: typer.Context,
    name: Annotated[str, Argument(help="The Mission's name.")],
    command: Annotated[list[str], Argument(metavar="-- COMMAND...", help="It is run as it is, with no shell.")],
    interactive: options.Interactive = False,
    tty: options.Tty = False,
    capsule: Annotated[str, Option(help="Which capsule, by name or by slot. [default: the first that runs]")] = "",
    payload: Annotated[str, Option(help="Which Payload. [default: the first]")] = "",
    tasks: Annotated[
        int, Option(min=0, max=limits.STEP_TASKS, help="Run the command as a step with this many tasks.")
    ] = 0,
    constellation: options.Constellations = None,
    fleet: options.Planes = None,
    team: options.Team = "default",
    state_dir: options.StateDir = None,
) -> None:
    """Run a command in a running capsule, with its files, variables and limits, and exit with its code.

    It exits 125 when Orbit could not run it.

    Example: orbit exec -it train -- sh
    """
    try:
        if tasks and (interactive or tty or capsule or payload):
            raise InvalidInput("cannot go with -i, -t, --capsule or --payload", "--tasks")
        discovery, terminal = connect.discovery(context, fleet, constellation), own_terminal() if tty else None
        ref, task = resolved_task(discovery, ref_from([name], team, [Kind.MISSION]))
        session = Session(
            id=secrets.token_hex(16),
            command=tuple(command),
            payload=payload,
            stdin=interactive or tty,
            terminal=terminal,
        )
        endpoint = find_one(discovery, ref)
        with connect.constellation(endpoint.address, timeout_s=10) as client:
            client.status()  # It names the standbys, so that the session outlasts a takeover.
            if tasks:
                code = _show_step(client, MissionKey(ref.team, ref.name), command, tasks)
            else:
                code = _attend(client, running_capsule(client, ref, capsule if task is None else str(task)), session)
    except OrbitError as error:
        raise CommandFailed(str(error), Exit.NOT_RUN) from None
    raise typer.Exit(code)


def running_capsule(client: ConstellationClient, ref: Ref, wanted: str) -> Capsule:
    capsules = client.snapshot(Kind.CAPSULE, team=ref.team, mission=ref.name).capsules
    if not (capsules := tuple(each for each in capsules if wanted in ("", each.name, each.slot))):
        raise OrbitError(f"{ref} has no capsule{f' {quoted(wanted)}' if wanted else 's'}")
    best = min(capsules, key=lambda each: (each.state is not CapsuleState.RUNNING, not each.holds_room))
    if not best.holds_room:
        raise OrbitError(f"capsule {best.name} is not running: it is {best.state} ({best.reason})")
    return best


def _show_step(client: ConstellationClient, key: MissionKey, command: list[str], tasks: int) -> int:
    """Returns the highest of its tasks' exit codes."""
    code = 0
    try:
        with (
            Signals(*_ENDING) as signals,
            closing(TaskPrinter(tasks, labels=tasks > 1)) as printer,
            closing(run_step(client, key, command, tasks)) as events,
        ):
            for event in events:
                signals.check()
                if isinstance(event, TaskOutput):
                    printer.print(event)
                elif event:
                    code = max(code, event.exit_code)
    except Cancelled as cancelled:
        return cancelled.code
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    return code


def _attend(client: ConstellationClient, capsule: Capsule, session: Session) -> int:
    try:
        with Signals(*_ENDING) as signals:
            client.capsules.exec(capsule, session)
            with InputSender(client, reads=session.stdin, tty=bool(session.terminal), session=session.id) as sender:
                sender.capsule = capsule
                return _show_output(client, capsule, session, signals)
    except Cancelled as cancelled:
        return cancelled.code
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    finally:
        with suppress(OrbitError):
            client.capsules.write_input(capsule, Input(session=session.id, hangs_up=True))


def _show_output(client: ConstellationClient, capsule: Capsule, session: Session, signals: Signals) -> int:
    """Returns its exit code. It waits out an outage for as long as the node keeps a silent session."""
    cursor, printer = (
        LogCursor(client, note, consumes=True, session=session.id),
        Printer(has_terminal=bool(session.terminal)),
    )
    backoff, give_up_s = Backoff(0.05, 1.0), float("inf")
    reader = ThreadPoolExecutor(1)  # A read that is left waiting ends when the client closes.
    while True:
        try:
            chunk, give_up_s = signals.result_of(reader.submit(cursor.read, capsule, READ_WAIT_S)), float("inf")
        except (Unreachable, Overloaded, AgentSilent):
            give_up_s = min(give_up_s, time.monotonic() + limits.SESSION_SILENCE_S)
            if time.monotonic() > give_up_s:
                raise
            with signals.cutting_in():
                time.sleep(backoff.next_s())
            continue
        with signals.cutting_in():
            for piece in chunk.pieces:
                printer.print(piece)
        if chunk.ended and (chunk.exit_code is None or cursor.has_missed):
            raise OrbitError("some of its output was lost" if cursor.has_missed else "the capsule has ended")
        if chunk.exit_code is not None:
            return chunk.exit_code
