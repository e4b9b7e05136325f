"""The names by which Missions, Modules and capsules are looked up."""

from typing import NamedTuple

DEFAULT_TEAM = "default"
MAIN = "main"
new_key = tuple.__new__  # Keys are built on every hot path, and this takes half the time of their constructors.


class MissionKey(NamedTuple):
    team: str
    name: str

    def __str__(self) -> str:
        return f"{self.team}/{self.name}"


class ModuleKey(NamedTuple):
    team: str
    mission: str
    module: str


class CapsuleKey(NamedTuple):
    team: str
    mission: str
    module: str
    slot: str

    @property
    def mission_key(self) -> MissionKey:
        return new_key(MissionKey, self[:2])


def capsule_name(mission: str, module: str, slot: str) -> str:
    return f"{mission}-{slot}" if module == MAIN else f"{mission}-{module}-{slot}"
