"""`orbit submit`."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from orbit_api.client.files.bundle import Bundle
from orbit_api.client.login import login_name
from orbit_api.client.submit.in_flight import is_kubernetes
from orbit_api.client.submit.missions import submit_in_batches
from orbit_api.client.submit.state.store import Endpoint
from orbit_api.client.submit.terms import Submitted, SubmitTerms
from orbit_api.model.mission import Mission
from orbit_api.primitives.errors import InvalidInput
from orbit_cli.commands.exits import Exit
from orbit_cli.display.output import counted, note, progress, show, show_json
from orbit_cli.flags import connect, options, spec_files, times
from orbit_cli.flags.profiles import as_sender


@as_sender
def submit(
    context: typer.Context,
    file: options.Files,
    fleet: options.Planes = None,
    constellation: Annotated[
        list[str] | None,
        Option(metavar="HOST:PORT", help="Where to send it or, with --fleet, where to try without a hint. Repeatable."),
    ] = None,
    team: options.FilesTeam = "",
    upload: options.UploadFolder = None,
    selector: options.Selector = None,
    prefer: options.Prefer = None,
    now: Annotated[bool, Option("--now", help="Refuse work that fits nowhere now, and do not queue it.")] = False,
    movable: options.Movable = False,
    copies: Annotated[
        str, Option(metavar="N|all", help="Place each service in this many matching clusters, or in all.")
    ] = "",
    spread_by: Annotated[
        str, Option(metavar="LABEL", help="With --copies: a label, such as region, that differs among their clusters.")
    ] = "",
    wait_ready: Annotated[
        bool, Option("--wait-ready", help="Change one cluster at a time, and stop at the first rollout that fails.")
    ] = False,
    ready_timeout: Annotated[str, Option(help="With --wait-ready: how long to wait for each service.")] = "",
    strict: Annotated[
        bool, Option("--strict", help="Refuse work unless every cluster can be checked for a copy.")
    ] = False,
    ignore_budget: options.IgnoreBudget = False,
    forget: Annotated[
        bool, Option("--forget", help="Submit as new work, even if an earlier copy could still run.")
    ] = False,
    dry_run: options.DryRun = False,
    skip_unsupported: Annotated[
        bool, Option("--skip-unsupported", help="Drop the objects that the chosen cluster cannot take.")
    ] = False,
    adopt: Annotated[
        bool, Option("--adopt", help="In Kubernetes, take over objects that another tool made.", **options.TYPED_ONLY)
    ] = False,
    prune: Annotated[
        bool, Option("--prune", help="In Kubernetes, delete what has left the file.", **options.TYPED_ONLY)
    ] = False,
    delete_volumes: options.DeleteVolumes = False,
    timeout: Annotated[str, Option(help="How long a Constellation may take over each of three tries.")] = "5s",
    state_dir: options.StateDir = None,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Send each Mission to a cluster with room, by hint if the plane gives one. A file goes to Kubernetes whole.

    Each copy that is already in a cluster is updated there. It exits 3 when there is no room, 4 when the team
    is over budget, 5 when there is no plane and no known Constellation, and 6 when an outcome is unknown.

    Example: orbit submit -f examples/training.yaml --fleet 127.0.0.1:7400
    """
    from orbit_api.client.files.reader import read_submission

    if delete_volumes and not prune:
        raise InvalidInput("needs --prune", "--delete-volumes")
    terms = SubmitTerms(
        **connect.submit_terms(context),
        **options.cluster_terms(selector, prefer),
        now=now,
        movable=movable,
        strict=strict,
        ignore_budget=ignore_budget,
        forget=forget,
        dry_run=dry_run,
        skip_unsupported=skip_unsupported,
        adopt=adopt,
        prune=prune,
        delete_volumes=delete_volumes,
        timeout_s=times.seconds(timeout, "--timeout"),
        user=login_name(),
        copies=_count_in(copies),
        spread_by=spread_by,
        wait_ready=wait_ready,
        ready_timeout_s=times.seconds(ready_timeout, "--ready-timeout") if ready_timeout else math.inf,
    )
    specs = spec_files.in_team((bundle := read_submission(*file)).specs, team)
    if not (missions := sum(isinstance(spec, Mission) for spec in specs)) and not bundle.manifests:
        raise _no_work(file, bundle)
    if upload:
        terms = replace(terms, uploads=[context.with_resource(spec_files.upload_of(upload))])
        specs = spec_files.with_upload(specs, terms.uploads[0].digest)
    bundle.check_for_sending(specs)
    batches = submit_in_batches(specs, terms, cache(note), bundle, team)
    ended = _tell_each(batches, missions, bundle.notes, output, dry_run=dry_run)
    if not ended:
        raise _no_work(file, bundle)
    if output is options.Output.JSON:
        show_json(list(map(_as_json, ended)))
    if (left := missions - len({each.mission.key for each in ended})) > 0:
        note(f"stopped, with {counted(left, 'later Mission')} not submitted")
    if codes := [Exit[each.failure.name] for each in ended if each.failure]:
        raise typer.Exit(max(codes))


def _count_in(copies: str) -> int | Literal["all"]:
    if copies.strip().lower() == "all":
        return "all"
    if copies and not re.fullmatch("[1-9][0-9]{0,3}", copies.strip()):
        raise InvalidInput("must be a number from 1, or all", "--copies")
    return int(copies or 0)


def _tell_each(
    batches: Iterable[list[Submitted]], total: int, notes: list[str], output: options.Output, *, dry_run: bool
) -> list[Submitted]:
    """Prints each result. The files' `notes` are printed only if some work goes outside Kubernetes."""
    ended: list[Submitted] = []
    with progress("submitting", total) as done:
        for batch in batches:
            ended += batch
            done(len(ended))
            for each in batch:
                while notes and each.address and not is_kubernetes(Endpoint("", each.address)):
                    note(notes.pop(0))
                if each.failure:
                    note(f"error: Mission {each.mission.key}: {each.reason}")
                elif output is options.Output.TABLE:
                    for line in each.diff.splitlines():
                        show(line)
                    show(_line(each) + " (dry run)" * dry_run)
    return ended


def _no_work(files: list[Path], bundle: Bundle) -> InvalidInput:
    from orbit_api.client.kubernetes.formats.object_sets import object_sets

    cause = "holds no work to submit; use `orbit apply`"
    if bundle.manifests and not object_sets(bundle.manifests, ""):
        cause += " for a Constellation, or kubectl for Kubernetes"
    elif not len(bundle):
        cause = f"holds nothing that Orbit can use{f' ({bundle.skipped})' * bool(bundle.skipped)}"
        cause += ", and no Kubernetes cluster that takes work is known"
    return InvalidInput(cause, source=", ".join(map(str, files)))


def _line(each: Submitted) -> str:
    how = ", and queued: it fits nowhere now" if each.queued else ", by hint" if each.hinted else ""
    return f"Mission {each.mission.key} -> {each.constellation} ({each.effect}{how})"


def _as_json(each: Submitted) -> dict[str, object]:
    return {
        "name": each.mission.name,
        "team": each.mission.team,
        "constellation": each.constellation,
        "address": each.address,
        "result": each.effect or each.failure,
        "hinted": each.hinted,
        "queued": each.queued,
        "reason": each.reason,
        "reason_code": each.reason_code,
        "diff": each.diff,
    }
