"""Decides which silent clusters are reason enough not to send work that must not run twice.

Like a budget, this is only a check in the client. A dead plane knows of no team's work, so it never causes a refusal.
"""

from collections.abc import Callable, Collection, Iterable

from orbit_api.client.submit.state.store import Endpoint


def suspects(
    silent: Iterable[Endpoint], own: Collection[str], with_work: Callable[[], Collection[str]]
) -> list[Endpoint]:
    """The silent clusters that are at the user's `own` addresses, or whose names `with_work` returns."""
    return [each for each in silent if each.address in own or (each.name and each.name in with_work())]


def refusal_for(silent: Iterable[Endpoint], what: str) -> str:
    return (
        f"{' and '.join(map(str, silent))} did not answer, and may have {what} already; wait for it, or give --forget"
    )
