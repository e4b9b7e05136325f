"""Orbit's own YAML. A document is a `kind` and the fields of the model type of that name."""

import dataclasses
import math
import re
from fractions import Fraction
from typing import Any, get_args

from orbit_api.client.files.validation import validated
from orbit_api.model.node import Node
from orbit_api.model.proposals import Spec
from orbit_api.model.secrets import Contents
from orbit_api.primitives.errors import InvalidInput, at, quoted
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.rules.resources import Resources

API_VERSION = "orbit/v1"
_KINDS = {kind.__name__: kind for kind in get_args(Spec)}
_PERCENT = re.compile(r"([0-9]{1,2}(?:\.[0-9]{1,6})?)%")


def is_native(document: dict[str, Any]) -> bool:
    if "apiVersion" in document:
        return bool(document["apiVersion"] == API_VERSION)
    return (
        document.get("kind") in ("Mission", "Quota", "Autoscaler", "FairShare", "DisruptionBudget")
        or not {"metadata", "items"} & document.keys()
    )


def read_native(document: dict[str, Any]) -> Spec:
    fields = {key: value for key, value in document.items() if key not in ("apiVersion", "kind")}
    name = document.get("kind")
    if not isinstance(name, str) or name not in _KINDS:
        given = "is required" if name is None else f"{quoted(name)} is unknown"
        raise InvalidInput(f"{given}; Orbit's kinds are {', '.join(_KINDS)}", "kind")
    if _KINDS[name] is Node:
        _resolve_percentages(fields)
    spec: Spec = validated(_KINDS[name], fields)
    return spec


def as_document(spec: Spec) -> dict[str, Any]:
    """A document that `read_native` reads back as the same spec. Fields with default values are left out."""
    return {"apiVersion": API_VERSION, "kind": type(spec).__name__, **_plain(spec)}


def _plain(value: Any) -> Any:
    if isinstance(value, Contents):
        return {key: _as_text(key, each) for key, each in value.items()}
    if isinstance(value, bytes):
        return _as_text("script", value)
    if isinstance(value, FrozenMap):
        return dict(value.spelled())
    if dataclasses.is_dataclass(value):
        given = [each.name for each in dataclasses.fields(value) if getattr(value, each.name) != each.default]
        return {name: _plain(getattr(value, name)) for name in sorted(given, key=lambda name: name != "name")}
    if isinstance(value, tuple):
        return list(map(_plain, value))
    return str(value) if isinstance(value, str) else value  # Enums and other kinds of text, as plain text.


def _as_text(key: str, value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        raise InvalidInput("is not text, so Orbit's YAML cannot hold it", "data", key) from None


def _resolve_percentages(node: dict[str, Any]) -> None:
    """Converts eviction thresholds that are percentages of capacity, as the kubelet allows, to amounts."""
    thresholds, capacity = node.get("eviction_threshold"), node.get("capacity")
    if not isinstance(thresholds, dict) or not isinstance(capacity, dict):
        return
    with at("capacity"):
        amounts = Resources.parse(capacity)
    node["eviction_threshold"] = resolved = dict(thresholds)
    for name, text in thresholds.items():
        if isinstance(text, str) and (percent := _PERCENT.fullmatch(text)):
            share = math.floor(amounts.get(name, 0) * Fraction(percent[1]) / 100)
            resolved[name] = Resources({name: share}).spelled()[name]
