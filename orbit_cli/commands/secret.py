"""`orbit secret set`."""

from typing import Annotated

from typer import Argument, Option

from orbit_api.client.connections.constellation import check_sendable
from orbit_api.client.connections.values import stored_keys
from orbit_api.client.submit.discovery import Discovery
from orbit_api.model.proposals import Ref
from orbit_api.model.secrets import Secret, ValuesRef
from orbit_api.primitives.errors import OrbitError
from orbit_cli.display.output import show
from orbit_cli.flags import options
from orbit_cli.flags.profiles import as_client_of_any_cluster
from orbit_cli.flags.secret_flags import contents_of


@as_client_of_any_cluster
def set_secret(
    discovery: Discovery,
    name: str,
    values: Annotated[
        list[str] | None, Argument(metavar="KEY[=VALUE]...", help="KEY alone takes your variable of that name.")
    ] = None,
    from_file: Annotated[
        list[str] | None, Option(metavar="[KEY=]PATH", help="A file's bytes, or with - standard input. Repeatable.")
    ] = None,
    drop_other_keys: Annotated[
        bool, Option("--drop-other-keys", help="Replace it even if it has keys that are not given here.")
    ] = False,
    team: options.Team = "default",
) -> None:
    """Store a Secret, in place of any of that name. With --fleet, it goes to every cluster that you can reach.

    Example: orbit secret set wandb WANDB_API_KEY --team ml
    """
    check_sendable(secret := Secret(name=name, team=team, data=contents_of(values or (), from_file or ())))
    for endpoint, keys in discovery.ask_all(lambda client: stored_keys(client, team, ValuesRef(secret=name))).items():
        lost = [key for key in keys or () if key not in secret.data]
        if lost and not drop_other_keys:
            advice = "give those too, or --drop-other-keys"
            raise OrbitError(f"{Ref.to(secret)} in {endpoint.name} also has the keys {', '.join(lost)}; {advice}")
    problems = []
    for endpoint, (outcome,) in discovery.ask_all(lambda client: client.apply([secret])).items():
        if outcome.refusal:
            problems.append(f"{endpoint.name} refused it: {outcome.refusal.message}")
        else:
            show(f"{Ref.to(secret)} {outcome.effect} in {endpoint.name}")
    if problems := problems + [f"it may not be in {each}" for each in discovery.silent]:
        raise OrbitError("; ".join(problems))
