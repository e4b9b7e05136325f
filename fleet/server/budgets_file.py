"""The budgets file: `teams: {ml: {cpu: "100", memory: 1Ti}}`."""

from dataclasses import dataclass
from pathlib import Path

from orbit_api import limits
from orbit_api.checks import check_name, check_size
from orbit_api.errors import InvalidInput
from orbit_api.files.documents import read_documents
from orbit_api.files.text import read_text
from orbit_api.files.validation import validated
from orbit_api.rules.resources import Resources


@dataclass(frozen=True)
class _BudgetsFile:
    teams: dict[str, Resources] | None = None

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
        return validated(_BudgetsFile, documents[0].value).teams or {}
