"""Which of the clusters that did not answer are reason enough not to send work that must not run twice.

This is the client's own caution, as a budget is. A plane that is dead knows of no team's work, and so never causes it.
"""

from collections.abc import Callable, Collection, Iterable

from orbit_api.client.submit.state.store import Endpoint


def suspects(
    silent: Iterable[Endpoint], own: Collection[str], with_work: Callable[[], Collection[str]]
) -> list[Endpoint]:
    """Those at the user's `own` addresses, and those that were last seen `with_work` of the team, by name."""
    return [each for each in silent if each.address in own or (each.name and each.name in with_work())]


def refusal_for(silent: Iterable[Endpoint], what: str) -> str:
    return (
        f"{' and '.join(map(str, silent))} did not answer, and may have {what} already; wait for it, or give --forget"
    )
