"""What was read from users' files."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING, NamedTuple

from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission
from orbit_api.model.new_work import check_new_work
from orbit_api.model.node import Node
from orbit_api.model.policy import FairShare
from orbit_api.model.proposals import Kind, Ref, Spec, label_of
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.resources import Resources

if TYPE_CHECKING:
    from orbit_api.client.files.documents import Document


class ManifestFiles(NamedTuple):
    """The contents of one path that held only Kubernetes objects. `texts` has each file's name and text.

    `read` has the kind and name of each Orbit object made from them, and `unknown` those of the unconverted objects.
    """

    texts: Sequence[tuple[str, str]]
    documents: Sequence["Document"]
    read: Sequence[tuple[str, str]]
    unknown: Sequence[tuple[str, str]]

    @classmethod
    def joined(cls, files: Sequence["ManifestFiles"]) -> "ManifestFiles":
        return cls._make([item for part in parts for item in part] for parts in zip(*files, strict=True))


@dataclass
class Bundle:
    """The objects, notes and warnings from a set of files.

    `usage` is what each capsule of a Mission really uses, where a table says so.
    `node_bound` names the Pods that belong to their node, such as a DaemonSet's, and could run nowhere else.
    `manifests` is filled only by `read_submission`. `unknown` has the kind and name of each object that only Kubernetes
    could take, and `generated_names` has the names that were generated from a generateName.
    """

    usage: dict[MissionKey, Resources] = field(default_factory=dict)
    node_bound: set[MissionKey] = field(default_factory=set)
    manifests: list[ManifestFiles] = field(default_factory=list, kw_only=True)
    unknown: list[tuple[str, str]] = field(default_factory=list, kw_only=True)
    generated_names: set[str] = field(default_factory=set, kw_only=True)
    _specs: dict[str, tuple[Spec, str]] = field(default_factory=dict)  # By label, with its source.
    _skipped: Counter[str] = field(default_factory=Counter)
    _warnings: dict[str, list[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self._specs)

    @property
    def specs(self) -> list[Spec]:
        """Nodes first, then quotas and other policies, then Missions, each in the order of the files.

        A Mission comes after its dependencies, though. Raises InvalidInput if the dependencies form a cycle.
        """
        specs, depths = [spec for spec, _ in self._specs.values()], self._depths()
        return sorted(
            specs,
            key=lambda spec: (
                1 + (depths.get(spec.key, 0) if depths else 0) if isinstance(spec, Mission) else -isinstance(spec, Node)
            ),
        )

    @property
    def nodes(self) -> list[Node]:
        return [spec for spec, _ in self._specs.values() if isinstance(spec, Node)]

    @property
    def missions(self) -> list[Mission]:
        return [spec for spec, _ in self._specs.values() if isinstance(spec, Mission)]

    @property
    def notes(self) -> list[str]:
        """Lines for the user: one for each sort of warning, and one that counts what was skipped."""
        notes = [
            f"warning: {sources[0]}{f' (and {len(sources) - 1} more)' if sources[1:] else ''}: {warning}"
            for warning, sources in self._warnings.items()
        ]
        return [*notes, self.skipped] if self._skipped else notes

    @property
    def skipped(self) -> str:
        kinds = ", ".join(f"{count} {kind}" for kind, count in self._skipped.most_common(12))
        total = self._skipped.total()
        return f"skipped {total} object{'s' * (total > 1)}: {kinds}" if total else ""

    def kinds_and_names(self) -> list[tuple[str, str]]:
        return [(Ref.to(spec).kind, spec.name) for spec, _ in self._specs.values()]

    def check_for_sending(self, specs: Sequence[Spec]) -> None:
        """Validates `specs`: this Bundle's own, perhaps with another team or an upload.

        Errors name the file and line.
        """
        for spec, own in zip(specs, self.specs, strict=True):
            try:
                if isinstance(spec, Mission):
                    check_new_work(spec)
            except InvalidInput as error:
                raise InvalidInput(error.cause, *error.place, source=self._specs[label_of(own)][1]) from None

    def add(self, spec: Spec, source: str) -> None:
        ref = label_of(spec)
        if ref in self._specs:
            raise InvalidInput(f"{ref} is already defined, at {self._specs[ref][1]}", source=source)
        self._specs[ref] = spec, source
        if isinstance(spec, FairShare) and spec.team == DEFAULT_TEAM != spec.name:
            self.warn(
                f"this share is for the team default; for the team {spec.name}, write `team: {spec.name}`", source
            )

    def _depths(self) -> dict[MissionKey, int]:
        """For each Mission in a chain, the length of the longest chain of dependencies before it."""
        before = {
            each.key: [MissionKey(each.team, name) for name in each.dependencies]
            for each in self.missions
            if each.dependencies
        }
        depths: dict[MissionKey, int] = {}
        try:
            for key in TopologicalSorter(before).static_order():
                depths[key] = max((depths[each] + 1 for each in before.get(key, ())), default=0)
        except CycleError as error:
            (team, name), *_ = cycle = error.args[1]
            cause = f"makes a cycle: {' after '.join(each.name for each in cycle[::-1][:10])}"
            raise InvalidInput(cause, "after", source=self._specs[str(Ref(Kind.MISSION, name, team))][1]) from None
        return depths

    def skip(self, kind: str) -> None:
        self._skipped[kind] += 1

    def warn(self, warning: str, source: str) -> None:
        self._warnings.setdefault(warning, []).append(source)
