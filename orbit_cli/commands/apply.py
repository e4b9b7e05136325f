"""`orbit apply`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.login import login_name
from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Outcome, Proposal, Ref, Spec
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_cli.commands.exits import Exit
from orbit_cli.commands.rollout import Timeout, timeout_in, wait_until_ready
from orbit_cli.display.output import counted, note, progress, show, show_json, tallied
from orbit_cli.flags import connect, options, spec_files
from orbit_cli.flags.profiles import as_client

_LISTED = 20
_ANY_DIGEST = "sha256:" + "0" * 64


@as_client
def apply(
    file: options.Files,
    constellation: options.Constellation = None,
    team: options.FilesTeam = "",
    upload: options.UploadFolder = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Wait until each capsule is placed, or has a reason to wait.")
    ] = False,
    wait_ready: Annotated[bool, typer.Option("--wait-ready", help="Wait until each service is rolled out.")] = False,
    timeout: Timeout = "",
    dry_run: options.DryRun = False,
    output: options.Format = options.Output.TABLE,
) -> None:
    """Create or change nodes, quotas, shares and Missions in one Constellation.

    Applying a file again changes only what differs. It exits 0 when everything was admitted.

    Example: orbit apply -f examples/shop.yaml --constellation 127.0.0.1:7401 --wait
    """
    from orbit_api.client.files.reader import read_files

    timeout_s, tell = timeout_in(timeout), note if output is options.Output.JSON else show
    addresses = options.one_constellation(constellation)
    specs, user = spec_files.specs_of(bundle := read_files(*file), team), login_name()
    bundle.check_for_sending(spec_files.with_upload(specs, _ANY_DIGEST) if upload else specs)
    with connect.constellation(*addresses) as client:
        client.status()
        specs = _send_folder(upload, specs, None if dry_run else client) if upload else specs
        try:
            with progress("applying", len(specs)) as done:
                outcomes = client.apply(
                    (Proposal(spec, user=user) for spec in specs), dry_run=dry_run, on_progress=done
                )
        except Unreachable as error:
            raise OrbitError(f"{error}; run this again to complete it") from None
        results = zip(specs, outcomes, strict=True)
        admitted = (spec for spec, outcome in results if isinstance(spec, Mission) and not outcome.refusal)
        scheduled = client.wait(admitted) if wait and not dry_run else None

    _show_results(specs, outcomes, output, dry_run=dry_run)
    if scheduled:
        tell(f"{counted(scheduled.placed, 'capsule')} placed, {sum(scheduled.pending.values())} Pending")
        for reason, count in Counter(scheduled.pending).most_common(5):
            tell(f"  {count} Pending: {reason}")
    if any(outcome.refusal for outcome in outcomes):
        raise typer.Exit(Exit.ERROR)
    if wait_ready and not dry_run:
        services = [each.key for each in specs if isinstance(each, Mission) and not each.is_job]
        with connect.constellation(*addresses) as client:
            wait_until_ready(client, services, timeout_s, tell)


def _show_results(specs: list[Spec], outcomes: list[Outcome], output: options.Output, *, dry_run: bool) -> None:
    results = list(zip(specs, outcomes, strict=True))
    for spec, outcome in results:
        if outcome.refusal:
            note(f"{Ref.to(spec)} refused: {outcome.refusal.message}")
        elif len(results) <= _LISTED and output is options.Output.TABLE:
            show(f"{Ref.to(spec)} {outcome.effect}{' (dry run)' * dry_run}")
    if output is options.Output.JSON:
        show_json(
            [
                {
                    "kind": Ref.to(spec).kind,
                    "name": spec.name,
                    "team": getattr(spec, "team", ""),
                    "result": outcome.effect,
                }
                | {"reason": outcome.refusal.message if outcome.refusal else ""}
                | {"reason_code": outcome.refusal.why.code if outcome.refusal else ""}
                for spec, outcome in results
            ]
        )
    elif len(results) > _LISTED:
        show(tallied(Counter(outcome.effect for outcome in outcomes).items()) + " (dry run)" * dry_run)


def _send_folder(folder: Path, specs: list[Spec], client: ConstellationClient | None) -> list[Spec]:
    with spec_files.upload_of(folder) as upload:
        for team in {each.team for each in specs if isinstance(each, Mission)}:
            if client:
                client.capsules.upload(upload, team=team)
        return spec_files.with_upload(specs, upload.digest)
