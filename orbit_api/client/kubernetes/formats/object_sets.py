"""A file's Kubernetes objects as they were written, to be sent together to a Kubernetes cluster."""

import copy
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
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
from orbit_api.model.secrets import ValuesRef
from orbit_api.primitives.errors import InvalidInput

Json = dict[str, Any]

# Unquoted scalars are read as kubectl's YAML reader reads them.
_TRUTHS = {
    spelling: value
    for words, value in (("y yes on true", True), ("n no off false", False))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_VALUES: dict[Any, str] = {
    **dict.fromkeys(("secret", "secretRef", "secretKeyRef"), "secret"),
    **dict.fromkeys(("configMap", "configMapRef", "configMapKeyRef"), "config_map"),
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
    """`team` replaces a missing or `default` namespace. Without `team`, `namespace` fills in a missing namespace."""

    files: ManifestFiles
    team: str = ""
    namespace: str = DEFAULT_TEAM

    @cached_property
    def objects(self) -> list[Json]:
        """Each object has a kind, an apiVersion, a name and a namespace, which is ignored for cluster-scoped kinds."""
        texts = self.files.texts
        documents = objects_in([each for name, text in texts for each in read_documents(text, name, _typed)])
        typed = (manifest for each in documents for manifest in manifests_in(each))
        return [_checked(each, placed) for each, placed in zip(typed, self._placed, strict=True)]

    @cached_property
    def missions(self) -> list[Mission]:
        """A Mission for each workload, with the resources that it needs if those can be determined."""
        size_manifests(self._placed, sizes := Bundle())
        autoscalers = [each for each in sizes.specs if isinstance(each, Autoscaler)]
        sized = [at_least_replicas(m, [a for a in autoscalers if a.mission_key == m.key]) for m in sizes.missions]
        found = {each.key: each for each in sized}
        for team, name in (key for key in map(key_of, filter(is_workload, self.objects)) if key not in found):
            found[MissionKey(team, name)] = Mission(name=name, team=team, modules=(Module(),))
        return list(found.values())

    @property
    def needs_namespace(self) -> bool:
        """Whether it matters which namespace a context has."""
        return not self.team and self.objects != replace(self, namespace="-").objects

    @cached_property
    def claims(self) -> list[MissionKey]:
        """The namespace and name of each volume claim that is created or mounted.

        For a StatefulSet, only replica 0's.
        """
        names = ((each, name) for each in self.objects for name in claims_in(each))
        return list(dict.fromkeys(MissionKey(each["metadata"]["namespace"], name) for each, name in names))

    @property
    def services(self) -> list[MissionKey]:
        """The namespace and name of each Service. They keep a file in its cluster when its workloads are renamed."""
        own = (each for each in self.objects if (each["apiVersion"], each["kind"]) == ("v1", "Service"))
        return [] if self.is_generated else list(map(key_of, own))

    @cached_property
    def secrets_needed(self) -> dict[str, list[ValuesRef]]:
        """By namespace, the Secrets that pods name and the set lacks. Empty if a custom object might create them."""
        if any(_is_custom(each) and not is_workload(each) for each in self.objects):
            return {}
        own, needed = set(map(identity_of, self.objects)), dict[str, list[ValuesRef]]()
        for each in filter(is_workload, self.objects):
            namespace, named = each["metadata"]["namespace"], (ref for ref in values_in(each["spec"]) if ref.secret)
            needed.setdefault(namespace, []).extend(e for e in named if ("Secret", namespace, e.secret) not in own)
        return needed

    @property
    def is_generated(self) -> bool:
        """Whether each of its workloads has a generated name, so that there can be no earlier copy."""
        return all(map(is_generated, filter(is_workload, self.objects)))

    @property
    def has_named_job(self) -> bool:
        """Whether the set has a job, or a schedule of jobs, with a fixed name that another copy would share."""
        workloads = (each for each in self.objects if is_workload(each) and not is_generated(each))
        return any(each["kind"].endswith(("Job", "JobSet", "Pod", "Workflow")) for each in workloads)

    @cached_property
    def _placed(self) -> list[Manifest]:
        """The manifests as they were first read, with their generated names, and each with its namespace set."""
        placed = []
        for kind, document in (manifest for each in self.files.documents for manifest in manifests_in(each)):
            value = copy.copy(document.value)
            if isinstance(value.get("metadata"), dict):
                value["metadata"] = metadata = copy.copy(value["metadata"])
                written = metadata.get("namespace")
                is_replaced = self.team and written in (None, "", DEFAULT_TEAM)
                metadata["namespace"] = self.team if is_replaced else str(written or self.namespace)
            placed.append(Manifest(kind, replace(document, value=value)))
        return placed


def _checked(manifest: Manifest, placed: Manifest) -> Json:
    value = manifest.document.value
    with manifest.document.locating():
        if manifest.kind == "Kustomization":
            raise InvalidInput("must be rendered first: kubectl kustomize FOLDER | orbit submit -f -")
        if not isinstance(metadata := value.get("metadata"), dict):
            raise InvalidInput("is required", "metadata")
        own = placed.document.value["metadata"]
        metadata = {key: each for key, each in metadata.items() if key != "generateName"}
        metadata |= {key: own[key] for key in ("namespace", *["name", "generateName"] * ("generateName" in own))}
        if not isinstance(metadata.get("name"), str):
            raise InvalidInput("is required, so that it can be found again", "metadata", "name")
        if not isinstance(value.get("apiVersion"), str):
            raise InvalidInput("is required", "apiVersion")
        for key in ("labels", "annotations"):
            if not isinstance(metadata.get(key), dict | None):
                raise InvalidInput("must be a mapping", "metadata", key)
    return {**value, "kind": value.get("kind") or manifest.kind, "metadata": metadata}


def claims_in(each: Json) -> Iterator[str]:
    def mounted(value: Any) -> Iterator[str]:
        if isinstance(value, dict) and isinstance(value.get("claimName"), str):
            yield value["claimName"]
        for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
            yield from mounted(inner)

    if each["kind"] == "PersistentVolumeClaim" and not is_generated(each):
        yield each["metadata"]["name"]
    yield from mounted(each.get("spec")) if is_workload(each) else ()
    with suppress(KeyError, TypeError):
        for template in each["spec"]["volumeClaimTemplates"] if each["kind"] == "StatefulSet" else ():
            yield f"{template['metadata']['name']}-{each['metadata']['name']}-0"


def values_in(spec: Any) -> Iterator[ValuesRef]:
    """The Secrets and ConfigMaps without which its pods cannot start."""
    for key, inner in spec.items() if isinstance(spec, dict) else enumerate(spec) if isinstance(spec, list) else ():
        if key in _VALUES and isinstance(inner, dict) and not inner.get("optional"):
            with suppress(InvalidInput):  # The API server will report the invalid name.
                name = str(inner.get("secretName") or inner.get("name") or "")
                yield ValuesRef(**{_VALUES[key]: name}, key=str(inner.get("key") or ""), optional=False)
        yield from values_in(inner)


def _is_custom(each: Json) -> bool:
    group = each["apiVersion"].rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")


def identity_of(each: Json) -> tuple[str, str, str]:
    return each["kind"], each["metadata"].get("namespace", ""), each["metadata"]["name"]


def is_generated(each: Json) -> bool:
    return "generateName" in each["metadata"]


def lasting_key_of(each: Json) -> MissionKey:
    """A key that is the same each time the object's file is read, even if the object's name is generated."""
    return MissionKey(each["metadata"]["namespace"], each["metadata"].get("generateName") or each["metadata"]["name"])


def is_workload(each: Json) -> bool:
    return each["kind"] != "CustomResourceDefinition" and seems_to_hold_pods(each.get("spec"))


def key_of(each: Json) -> MissionKey:
    return MissionKey(each["metadata"]["namespace"], each["metadata"]["name"])


def object_sets(files: Sequence[ManifestFiles], team: str) -> list[ObjectSet]:
    """A set for each path. If some path has no workload, its objects serve the others, and all paths form one set."""
    sets = [ObjectSet(each, team) for each in files]
    if not all(each.missions for each in sets):
        sets = [ObjectSet(ManifestFiles.joined(files), team)]
    return [each for each in sets if each.missions]
