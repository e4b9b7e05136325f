"""Upgrades an agent's data directory to the newest format. No other code knows the older formats."""

from pathlib import Path
from typing import Any

from constellation.agent.folder import RunFolder
from constellation.agent.processes import orphans
from orbit_api.primitives.errors import OrbitError


def migrate(runs: Path, head: dict[str, Any]) -> dict[str, Any]:
    """Returns the content of `agent.json`, for the caller to store. It changes nothing if it raises.

    Only Orbit 0.1.0 wrote `leaders`. Its keepers do not mark their processes, so no later agent can watch them.
    Format 3 adds start marks and unsettled folders. A folder of format 2 is settled, and its status shows its start.
    """
    if head["format"] > 1:
        return head
    unmarked = list(runs.glob("*/leaders"))
    if live := sum(map(_is_live, unmarked)):
        raise OrbitError(
            f"{runs.parent} has capsules that Orbit 0.1.0 started ({live}), which this agent cannot take over. "
            "They go on untouched. Start the earlier agent again, drain the node with `orbit drain`, and then upgrade"
        )
    for leaders in unmarked:
        leaders.unlink()
    # The old agent did not deliver logs, and it is too late for these runs.
    for folder in map(RunFolder, runs.iterdir()):
        if folder.unwanted.exists():
            folder.has_only_copy.touch()
            folder.delivered.touch()
    return {"obeyed": {}} | head


def _is_live(leaders: Path) -> bool:
    folder = RunFolder(leaders.parent)
    known = leaders.read_text().split()
    return folder.tell() or (folder.home.is_symlink() and bool(orphans(folder.home.readlink(), known)))
