"""Fetches what a job has left in its `downloads`."""

from pathlib import Path

from orbit_api.client.connections.any_cluster import ClusterClient
from orbit_api.client.jobs.mission_reader import MissionReader
from orbit_api.client.submit.dialer import Tell
from orbit_api.model.advice import command_for
from orbit_api.model.reasons import Reason
from orbit_api.model.records import Capsule, CapsuleState
from orbit_api.model.status import MissionState, MissionStatus
from orbit_api.primitives.errors import OrbitError


class MissingResults(OrbitError):
    """The work succeeded, but did not create one of the paths in its `downloads`."""


def download_results(client: ClusterClient, status: MissionStatus, folder: Path, tell: Tell) -> list[Path]:
    """Downloads a job's results, and returns their folders. With several capsules, each gets a folder of its name.

    In a distributed job it is enough that one rank created a path.
    """
    module, reader = status.admitted.modules[0], MissionReader(client, status.admitted.key)
    paths, places, missing = {each: each for each in module.downloads}, [], dict[Capsule, list[str]]()
    key = status.admitted.key
    later = f"{command_for('cp', key._replace(name=f'{key.name}:PATH'))} copies any one path"
    for capsule in filter(_has_results, reader.capsules(reader.status() or status)):
        places.append(place := folder if status.total == 1 else folder / capsule.name)
        missing[capsule] = client.capsules.download(capsule, paths, place)
        for link in (link for each in paths if (link := place / each).is_symlink() and not link.exists()):
            tell(f"warning: {link} is a link to {link.readlink()}, which was not downloaded ({later})")
    if module.distributed:
        nowhere = [path for path in paths if all(path in each for each in missing.values())]
        missing = dict.fromkeys(list(missing)[:1], nowhere)
    has_failed = status.state in (MissionState.FAILED, MissionState.CANCELLED)
    for capsule, lacks in (each for each in missing.items() if each[1]):
        who, what = capsule.name if module.array else "it", " or ".join(map(repr, lacks))
        if capsule.state is CapsuleState.SUCCEEDED and not has_failed:
            raise MissingResults(f"{who} succeeded, and left no {what} to download ({later})")
        tell(f"warning: {who} left no {what} to download")
    return places


def _has_results(capsule: Capsule) -> bool:
    execution = capsule.execution
    ran = capsule.finished and execution and execution.started_at
    return bool(ran) and capsule.reason_code not in (Reason.DOWNLOAD_ERROR, Reason.NODE_LOST, Reason.INTERRUPTED)
