"""The kinds of work that not every cluster can run."""

from collections.abc import Iterable, Iterator
from enum import StrEnum

from orbit_api.model.mission import Mission


class Feature(StrEnum):
    """Each value completes the sentence "it cannot run ...". `fleet.proto` explains them."""

    UNSPECIFIED = ""
    IMAGES = "container images"
    OPTIONAL_IMAGES = "work that names an image"
    PLAIN_COMMANDS = "commands with no image"
    FILES = "work with uploads or downloads"
    GANGS = "gangs"
    GPU_SHARES = "shares of a GPU"
    SERVICES = "services"


def features_of(missions: Iterable[Mission], *, has_default_image: bool = False) -> tuple[Feature, ...]:
    """The features that the Missions use. GPU shares are left out, since the plane sees them in the requests."""
    used = {each for mission in missions for each in _used_by(mission)}
    return tuple(sorted(used - {Feature.PLAIN_COMMANDS} if has_default_image else used))


def _used_by(mission: Mission) -> Iterator[Feature]:
    if mission.gang:
        yield Feature.GANGS
    for module in mission.modules:
        if module.upload or module.downloads:
            yield Feature.FILES
        if module.runs and not module.is_job:
            yield Feature.SERVICES
        for payload in module.all_payloads:
            if payload.image:
                yield Feature.IMAGES if payload.runs_only_in_image else Feature.OPTIONAL_IMAGES
            elif payload.command:
                yield Feature.PLAIN_COMMANDS
