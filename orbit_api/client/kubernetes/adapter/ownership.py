"""Who owns an object, and how Orbit takes over the fields that another tool has set in it.

Server-side apply removes a field that has left the file only if no other manager owns the field. So the entries of the
earlier managers are merged into Orbit's own, as kubectl does when it changes from client-side apply.
"""

import json
from collections.abc import Iterable
from functools import reduce
from typing import Any

from orbit_api.client.kubernetes.adapter.api import FILE_MANAGER, MANAGER
from orbit_api.client.kubernetes.adapter.sets import is_orbits_file, was_applied
from orbit_api.client.kubernetes.formats.object_sets import Json

_CLAIMS = {  # The annotations and labels by which tools say that an object is theirs.
    "meta.helm.sh/release-name": "Helm's release {}",
    "argocd.argoproj.io/tracking-id": "Argo CD ({})",
    "argocd.argoproj.io/instance": "Argo CD's application {}",
    "kustomize.toolkit.fluxcd.io/name": "Flux's Kustomization {}",
}
_MANAGED_BY = {"app.kubernetes.io/managed-by": "{}"}
_FILE_APPLIERS = ("kubectl", "helm", "before-first-apply", "argocd-controller", "kustomize-controller")
_BY_HAND = ("kubectl-rollout", "kubectl-label", "kubectl-annotate")


def other_owner(live: Json) -> str:
    """The object's owner, or "" if it is Orbit. A tool that puts its mark on Orbit's object becomes the owner."""
    metadata = live["metadata"]
    marks = metadata.get("labels", {}) | metadata.get("annotations", {})
    if was_applied(live) and not claimant_of(live):
        return ""
    owners = [f"the {each['kind']} {each['name']}" for each in metadata.get("ownerReferences", ())]
    owners += (text.format(marks[key]) for key, text in (_CLAIMS | _MANAGED_BY).items() if marks.get(key))
    managers = (each["manager"] for each in metadata.get("managedFields", ()) if not each.get("subresource"))
    owners += ("kubectl" if each.startswith("kubectl") else each for each in managers)
    return owners[0] if owners else "someone else"


def claimant_of(live: Json) -> str:
    """The tool whose mark the object has, unless the mark came from Orbit's own file."""
    marks = live["metadata"].get("labels", {}) | live["metadata"].get("annotations", {})
    own = _union(each.get("fieldsV1", {}) for each in _entries(live, adopts=False)[0]).get("f:metadata", {})
    own = own.get("f:labels", {}) | own.get("f:annotations", {})
    return next(
        (text.format(marks[key]) for key, text in _CLAIMS.items() if key in marks and f"f:{key}" not in own), ""
    )


def takeover(live: Json, api_version: str, *, adopts: bool) -> Json | None:
    """The merge patch that gives Orbit the earlier managers' fields, if there are any."""
    taken, kept = _entries(live, adopts=adopts)
    # A Job that a move or a retry created has the server's defaults among its fields, and those cannot be removed.
    earlier = (each for each in taken if not (live.get("kind") == "Job" and each["manager"] == FILE_MANAGER))
    if all(each["manager"] == MANAGER and each["operation"] == "Apply" for each in earlier) and not adopts:
        return None
    own = {"manager": MANAGER, "operation": "Apply", "apiVersion": api_version, "fieldsType": "FieldsV1"}
    metadata = {"resourceVersion": live["metadata"]["resourceVersion"]}
    metadata["managedFields"] = [*kept, own | {"fieldsV1": _union(each.get("fieldsV1", {}) for each in taken)}]
    return {"metadata": metadata | dict.fromkeys(("labels", "annotations") * adopts, dict.fromkeys(_CLAIMS))}


def after_takeover(tried: Json, *, adopts: bool) -> Json:
    """The result of a dry run, without the fields that only the earlier managers own."""
    taken, kept = _entries(tried, adopts=adopts)
    own = [each for each in taken if each["manager"] == MANAGER and each["operation"] == "Apply"]
    theirs, staying = (_union(each.get("fieldsV1", {}) for each in group) for group in (taken, own + kept))
    return dict(_without(tried, theirs, staying))


def _entries(live: Json, *, adopts: bool) -> tuple[list[Json], list[Json]]:
    """Splits managedFields into the entries that Orbit takes over, and the rest.

    Fields that a controller, `kubectl scale` or a command in _BY_HAND has set are not taken over.
    """
    taken, kept = list[Json](), list[Json]()
    for each in live["metadata"].get("managedFields", ()):
        name = each["manager"]
        is_orbits = is_orbits_file(each)
        is_adopted = adopts and name.startswith(_FILE_APPLIERS) and name not in _BY_HAND
        (taken if (is_orbits or is_adopted) and not each.get("subresource") else kept).append(each)
    return taken, kept


def _union(sets: Iterable[Json]) -> Json:
    """Merges field sets. A key with no children stands for itself; a key with children does only if one is `.`."""

    def both(one: Json, other: Json) -> Json:
        shared = {
            key: both(one[key] or {".": {}}, other[key] or {".": {}}) if one[key] or other[key] else {}
            for key in one.keys() & other.keys()
        }
        return one | other | shared

    return reduce(both, sets, {})


def _without(value: Any, theirs: Json, staying: Json) -> Any:
    def key_of(item: Any) -> str:
        keyed = (key for key in theirs if key[:2] == "k:" and isinstance(item, dict))
        by_key = (key for key in keyed if all(item.get(k) == v for k, v in json.loads(key[2:]).items()))
        return next(by_key, "v:" + json.dumps(item))

    def stays(key: str) -> bool:
        return key not in theirs or key in staying or (bool(theirs[key]) and "." not in theirs[key])

    def rest(key: str, item: Any) -> Any:
        return _without(item, theirs[key], staying.get(key, {})) if theirs.get(key) else item

    if isinstance(value, dict):
        return {name: rest(f"f:{name}", item) for name, item in value.items() if stays(f"f:{name}")}
    if isinstance(value, list):
        return [rest(key, item) for item in value if stays(key := key_of(item))]
    return value
