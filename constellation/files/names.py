"""The names of stored files. Each starts with its kind, its team and, unless it is an upload, its Mission."""

import hashlib

from orbit_api.model.keys import MissionKey

UPLOAD, RESULTS, LOG = "upload", "results", "log"
LATEST = "latest"  # A file that holds the name of one capsule's latest results.
RECORD = "record"  # A file that holds an expired Mission's final state.
KINDS = UPLOAD, RESULTS, LOG, LATEST, RECORD


def upload_name(team: str, digest: str) -> str:
    """Uploads are named per team, so that knowing a digest does not give access to another team's files."""
    return f"{UPLOAD}-{_hashed(team)}-{digest.removeprefix('sha256:')}"


def name_for(kind: str, mission: MissionKey, own: str = "0") -> str:
    return f"{kind}-{mission_part(mission)}-{own}"


def latest_name(mission: MissionKey, *capsule: object) -> str:
    return name_for(LATEST, mission, _hashed("/".join(map(str, capsule))))


def mission_part(mission: MissionKey) -> str:
    return f"{_hashed(mission.team)}-{_hashed(mission.name)}"


def kind_in(name: str) -> str:
    return name.partition("-")[0]


def team_in(name: str) -> str:
    return name.split("-")[1]


def mission_in(name: str) -> str:
    """The `mission_part` of a file's name."""
    return "-".join(name.split("-")[1:-1])


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
