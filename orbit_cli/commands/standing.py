"""`orbit constellation maintain`, `retire` and `resume`."""

from typing import Annotated

import typer

from orbit_api.primitives.errors import InvalidInput
from orbit_cli.display.output import show
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client


@as_client
def maintain(
    reason: Annotated[str, typer.Option(help="The reason, which hints and listings show.")],
    constellation: options.Constellation = None,
) -> None:
    """Take a Constellation out for maintenance. It reports itself degraded, and its work goes on.

    Example: orbit constellation maintain --reason "new switches"
    """
    if not reason.strip():
        raise InvalidInput("must not be empty", "--reason")
    show(f"{_set_standing(constellation, reason)} is out for maintenance")


@as_client
def retire(constellation: options.Constellation = None) -> None:
    """Leave the fleet. A last report removes the Constellation, and its consumption, from each plane.

    Example: orbit constellation retire --constellation 127.0.0.1:7401
    """
    show(f"{_set_standing(constellation, retired=True)} is retired; any work that it holds goes on")


@as_client
def resume(constellation: options.Constellation = None) -> None:
    """Come back from maintenance or retirement.

    Example: orbit constellation resume --constellation 127.0.0.1:7401
    """
    show(f"{_set_standing(constellation)} is back in the fleet")


def _set_standing(addresses: list[str] | None, maintenance: str = "", *, retired: bool = False) -> str:
    from orbit_api.model.records import Standing

    with connect.constellation(*options.one_constellation(addresses)) as client:
        client.set_standing(Standing(maintenance=maintenance, retired=retired))
        return client.status().name
