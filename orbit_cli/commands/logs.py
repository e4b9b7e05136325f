"""`orbit logs`."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import PurePosixPath
from typing import Annotated

import typer
from typer import Option

from orbit_api.client.jobs.follow import Follower
from orbit_api.client.submit.discovery import Discovery
from orbit_api.client.submit.lookup import find_even_if_expired, latest_run, resolved_task
from orbit_api.model.proposals import Kind
from orbit_api.model.records import AdmittedMission
from orbit_api.primitives.errors import InvalidInput, OrbitError, quoted
from orbit_api.rules.slurm_notation import file_name, file_values
from orbit_cli.display.logs import Printers, Reader, prefix_for
from orbit_cli.display.missions import why_no_task
from orbit_cli.display.output import note
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.refs import ref_from, slot_in


@as_client_of_any_cluster
def logs(
    discovery: Discovery,
    what: Annotated[list[str], typer.Argument(metavar="[mission] NAME")],
    follow: Annotated[bool, Option("--follow", "-f", help="Keep printing until the work ends.")] = False,
    tail: Annotated[int | None, Option(min=0, help="Start with only this many of the last lines.")] = None,
    capsule: Annotated[
        str, Option("--capsule", "--task", "--rank", help="Only this capsule, by name or by index.")
    ] = "",
    payload: Annotated[str, Option(help="Only this Payload's output.")] = "",
    team: options.Team = "default",
) -> None:
    """Print a Mission's output. With several capsules, each line starts with its capsule, task or rank.

    Example: orbit logs train --follow --fleet 127.0.0.1:7400
    """
    ref, task = resolved_task(discovery, ref_from(what, team, [Kind.MISSION]))
    endpoint, capsule = find_even_if_expired(discovery, ref), capsule if task is None else str(task)
    with connect.cluster(endpoint.address) as client:
        key = latest_run(client, ref)
        slot = slot_in(capsule, key.name)
        follower = Follower(client, key, note, lambda each: capsule in ("", each.name, each.slot), slot=slot)
        follower.look()
        if (status := follower.status) is None:
            raise OrbitError(f"{ref} was deleted")
        modules = status.admitted.modules
        for path in _output_files(status.admitted, slot):
            note(f"its output goes to {path}")
        is_task = bool(slot and modules[0].indexes >> int(slot) & 1)
        is_to_come = status.pending and (is_task or not capsule or status.admitted.deferred)
        if not follower.all_tails and not (follow and is_to_come):
            why = why_no_task(status.admitted, slot) if capsule else f": {status.reason}" * bool(status.reason)
            raise OrbitError(f"{ref} has no capsule{f' {quoted(capsule)}' if capsule else 's'}{why}")
        names = [p.name for module in modules for p in module.all_payloads]
        if payload not in ("", *names):
            raise InvalidInput(f"{quoted(payload)} is not one of: {', '.join(dict.fromkeys(names))}", "--payload")
        has_more_to_come = not capsule and status.total > 1 and (follow or bool(modules[0].array))
        is_one_of_several = len({each.capsule.key for each in follower.all_tails}) > 1 or has_more_to_come

        with closing(Printers(lambda each: prefix_for(modules[0], each) * is_one_of_several)) as printers:
            reader = Reader(follower, payload, printers, skips_unstarted=bool(modules[0].array and not capsule))
            missing = reader.show_so_far(tail)
            if follow:
                reader.follow()
            elif missing:
                raise OrbitError("; ".join(list(dict.fromkeys(missing))[:5]))
        if follower.has_missed and tail is None:
            raise OrbitError("part of the log is missing: past its node's --log-size, only its start and end are kept")


def _output_files(admitted: AdmittedMission, slot: str) -> Iterator[PurePosixPath]:
    """The job's output files. A pattern that covers several tasks, ranks or nodes is left unexpanded."""
    job, first = admitted.mission.job, admitted.modules[0]
    task = int(slot) if first.array and slot else None
    own_id = admitted.job_id + (task + 1 if task is not None and task < admitted.task_ids else 0)
    name, user = (job and job.name) or admitted.mission.name, first.account or admitted.verified_user or admitted.user
    values = file_values(admitted.job_id, own_id, task, name, user)
    for letter in "ajJb" * bool(first.array and not slot) + "nt" * (first.distributed and not first.allocation):
        del values[letter]
    for payload in (each for module in admitted.modules for each in module.payloads):
        if payload.streams and payload.streams.output:
            yield PurePosixPath(payload.working_dir, file_name(payload.streams.output, values))
