"""A file's Kubernetes objects as they were written, to be sent together to a Kubernetes cluster."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from orbit_api.client.files.bundle import Bundle, ManifestFiles
from orbit_api.client.files.documents import read_documents
from orbit_api.client.files.reader import objects_in
from orbit_api.client.kubernetes.formats.manifests import Manifest, manifests_in
from orbit_api.client.kubernetes.formats.sizes import size_manifests
from orbit_api.client.kubernetes.formats.templates import seems_to_hold_pods
from orbit_api.model.keys import DEFAULT_TEAM, MissionKey
from orbit_api.model.mission import Mission, Module
from orbit_api.model.scaling import Autoscaler, at_least_replicas
from orbit_api.primitives.errors import InvalidInput

Json = dict[str, Any]

# As the YAML reader of kubectl takes a scalar with no quotes.
_TRUTHS = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,18}|0x[0-9a-fA-F]{1,16}|0o[0-7]{1,22}|0b[01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]{1,30}|[0-9]{1,30}(\.[0-9]{0,30})?)([eE][-+]?[0-9]{1,2})?")


def _typed(text: str) -> Any:
    digits = text if text.startswith("_") else text.replace("_", "")
    if _OCTAL.fullmatch(digits) or _INTEGER.fullmatch(digits):
        return int(digits, 8 if _OCTAL.fullmatch(digits) else 0)
    if _FLOAT.fullmatch(digits):
        return int(number) if (number := float(digits)).is_integer() else number
    return _TRUTHS.get(text, text)


@dataclass(frozen=True)
class ObjectSet:
    """`team` is the namespace of objects that name none, or `default`."""

    files: ManifestFiles
    team: str = DEFAULT_TEAM

    @cached_property
    def objects(self) -> list[Json]:
        """Each has a kind, an apiVersion, a name and a namespace, which does not count for a kind that has none."""
        texts = self.files.texts
        documents = objects_in([each for name, text in texts for each in read_documents(text, name, _typed)])
        return [self._checked(manifest) for each in documents for manifest in manifests_in(each)]

    @cached_property
    def missions(self) -> list[Mission]:
        """One for each workload, with the room that it needs if that can be told."""
        sizes = Bundle()
        size_manifests([manifest for each in self.files.documents for manifest in manifests_in(each)], sizes)
        autoscalers = [each for each in sizes.specs if isinstance(each, Autoscaler)]
        sized = [at_least_replicas(m, [a for a in autoscalers if a.mission_key == m.key]) for m in sizes.missions]
        found = {each.key: each for each in (replace(m, team=self._namespace(m.team)) for m in sized)}
        for team, name in (key for key in map(key_of, filter(is_workload, self.objects)) if key not in found):
            found[MissionKey(team, name)] = Mission(name=name, team=team, modules=(Module(),))
        return list(found.values())

    def _namespace(self, written: object) -> str:
        return self.team if written in (None, "", DEFAULT_TEAM) else str(written)

    def _checked(self, manifest: Manifest) -> Json:
        value = manifest.document.value
        with manifest.document.locating():
            if manifest.kind == "Kustomization":
                raise InvalidInput("must be rendered first: kubectl kustomize FOLDER | orbit submit -f -")
            if not isinstance(metadata := value.get("metadata"), dict) or not isinstance(metadata.get("name"), str):
                raise InvalidInput("is required, so that it can be found again", "metadata", "name")
            if not isinstance(value.get("apiVersion"), str):
                raise InvalidInput("is required", "apiVersion")
            for key in ("labels", "annotations"):
                if not isinstance(metadata.get(key), dict | None):
                    raise InvalidInput("must be a mapping", "metadata", key)
        metadata = metadata | {"namespace": self._namespace(metadata.get("namespace"))}
        return {**value, "kind": value.get("kind") or manifest.kind, "metadata": metadata}


def is_workload(each: Json) -> bool:
    return each["kind"] != "CustomResourceDefinition" and seems_to_hold_pods(each.get("spec"))


def key_of(each: Json) -> MissionKey:
    return MissionKey(each["metadata"]["namespace"], each["metadata"]["name"])


def object_sets(files: Sequence[ManifestFiles], team: str) -> list[ObjectSet]:
    """One for each path that was given. If some path has no workload, it is for the others, and all make one."""
    sets = [ObjectSet(each, team or DEFAULT_TEAM) for each in files]
    if not all(each.missions for each in sets):
        sets = [ObjectSet(ManifestFiles.joined(files), team or DEFAULT_TEAM)]
    return [each for each in sets if each.missions]
