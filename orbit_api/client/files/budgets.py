"""The budgets file: `teams: {ml: {cpu: "100", memory: 1Ti}}`."""

from dataclasses import dataclass
from pathlib import Path

import structlog

from orbit_api.client.files.documents import read_documents
from orbit_api.client.files.text import read_text
from orbit_api.client.files.validation import validated
from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_name, check_size
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.quota import REQUESTS, QuotaAmounts
from orbit_api.rules.resources import LIMITS, Resources

log = structlog.get_logger()


class _Budget(Resources):
    """Amounts by quota key, with requests under the bare resource name. Any other key is read as a resource name."""

    __slots__ = ()

    @classmethod
    def canonical_name(cls, name: str) -> str:
        return _quota_key(name).removeprefix(REQUESTS) or super().canonical_name(name)


def _quota_key(name: str) -> str:
    try:
        return QuotaAmounts.canonical_name(name)
    except InvalidInput:
        # Raises if the resource name looks misspelt.
        Resources.canonical_name(name.removeprefix(REQUESTS).removeprefix(LIMITS))
        return ""


@dataclass(frozen=True)
class _BudgetsFile:
    teams: dict[str, _Budget] | None = None

    def __post_init__(self) -> None:
        check_size(self.teams or {}, limits.TEAMS, "teams")
        for team in self.teams or {}:
            check_name(team, "teams")


def read_budgets(path: Path) -> dict[str, Resources]:
    documents = list(read_documents(read_text(path), str(path)))
    # An editor that is half-way through saving leaves an empty file, which must not lift every budget.
    if len(documents) != 1:
        raise InvalidInput("must be one YAML document; for no budgets, write `teams: {}`", source=str(path))
    with documents[0].locating():
        budgets = validated(_BudgetsFile, documents[0].value).teams or {}
    written = next(iter(documents[0].value.values()), None) or {}
    if others := sorted({key for budget in written.values() for key in budget or () if not _quota_key(key)}):
        log.warning(
            "these are not quota keys, so each binds only work that requests a resource of that very name",
            keys=others,
            file=str(path),
        )
    return {team: Resources(budget) for team, budget in budgets.items()}
