"""Upgrades a folder of files from format 1 to the newest. No other code knows the old format."""

import re
from collections.abc import Mapping
from pathlib import Path

from constellation.files.names import RESULTS, name_for
from orbit_api.model.keys import MissionKey

_OLD_RESULTS = re.compile(r"results-([0-9a-f]{20})")  # Old names did not include the Mission.


def unnamed_runs(folder: Path) -> set[str]:
    return {match[1] for each in folder.glob("results-*") if (match := _OLD_RESULTS.fullmatch(each.name))}


def migrate(folder: Path, missions: Mapping[str, MissionKey]) -> None:
    """Renames old results files. `missions` maps each run id to its Mission."""
    for run_id, mission in missions.items():
        (folder / f"results-{run_id}").rename(folder / name_for(RESULTS, mission, run_id))
