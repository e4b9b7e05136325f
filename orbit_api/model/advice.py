"""Commands to suggest in a message, spelled so that they work as they are printed."""

import shlex

from orbit_api.model.keys import DEFAULT_TEAM, MissionKey


def command_for(verb: str, mission: MissionKey, *flags: str) -> str:
    """A command line for the Mission, in backticks. `verb` may be several words, such as `rollout undo`."""
    flags += ("--team", mission.team) * (mission.team != DEFAULT_TEAM)
    words = (*flags, "--", mission.name) if mission.name.startswith("-") else (mission.name, *flags)
    return f"`orbit {verb} {shlex.join(words)}`"
