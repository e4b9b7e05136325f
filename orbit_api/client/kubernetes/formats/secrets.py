"""Secrets and ConfigMaps, and the fields of a container that name them."""

import base64
from collections.abc import Iterator, Sequence
from typing import Any

from orbit_api.client.files.validation import validated
from orbit_api.client.kubernetes.formats import schema
from orbit_api.model.secrets import ConfigMap, Contents, EnvSource, Mount, Secret
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, at

_ENTRY_BYTES = 16  # On the wire, besides its key and value.


def values_of(kind: str, value: dict[str, Any]) -> Secret | ConfigMap:
    """Reads a Secret or ConfigMap. The data bypasses pydantic, so that no error quotes a value."""
    metadata = validated(schema.Object, {"metadata": value.get("metadata")}).metadata
    plain, encoded = ("stringData", "data") if kind == "Secret" else ("data", "binaryData")
    data = Contents.parse(
        {key: _decoded(text, encoded, key) for key, text in _contents(value, encoded).items()} | _contents(value, plain)
    )
    if sum(len(key) + len(each) + _ENTRY_BYTES for key, each in data.items()) > limits.OBJECT_BYTES - 2 * limits.KIB:
        raise InvalidInput(f"is larger than the limit of {limits.OBJECT_BYTES // limits.KIB} KiB", "data")
    with at("metadata"):
        return (Secret if kind == "Secret" else ConfigMap)(name=metadata.name, team=metadata.namespace, data=data)


def sources_of(container: schema.Container) -> Iterator[EnvSource]:
    for position, whole in enumerate(container.env_from):
        if named := _named(whole.secret_ref, whole.config_map_ref):
            with at("envFrom", position):
                yield EnvSource(**named, name=whole.prefix)
    for position, each in enumerate(container.env):
        if named := _named(each.value_from.secret_key_ref, each.value_from.config_map_key_ref):
            with at("env", position, "valueFrom"):
                yield EnvSource(**named, name=each.name)


def mounts_of(container: schema.Container, volumes: Sequence[schema.Volume]) -> Iterator[Mount]:
    by_name = {each.name: each for each in volumes}
    for position, mount in enumerate(container.volume_mounts):
        volume = by_name.get(mount.name, schema.Volume())
        if not (source := volume.secret or volume.config_map) or not (name := source.secret_name or source.name):
            continue
        keys = {each.path: each.key for each in source.items}
        places = {f"{mount.mount_path.rstrip('/')}/{path}": key for path, key in keys.items()} or {mount.mount_path: ""}
        if mount.sub_path:
            places = {mount.mount_path: keys.get(mount.sub_path, mount.sub_path)}
        if not container.image:  # With no image, paths are in the scratch folder.
            places = {path.lstrip("/"): key for path, key in places.items()}
        named: dict[str, Any] = {"secret" if volume.secret else "config_map": name, "optional": source.optional}
        with at("volumeMounts", position):
            yield from [Mount(**named, key=key, path=path) for path, key in places.items()]


def _named(secret: schema.Source | None, config_map: schema.Source | None) -> dict[str, Any]:
    if not (source := secret or config_map) or not source.name:
        return {}
    return {"secret" if secret else "config_map": source.name, "key": source.key, "optional": source.optional}


def _contents(value: dict[str, Any], field: str) -> Contents:
    if not isinstance(entries := value.get(field) or {}, dict):
        raise InvalidInput("must be a mapping", field)
    with at(field):
        return Contents.parse(entries)


def _decoded(text: bytes, *place: str) -> bytes:
    try:
        return base64.b64decode(b"".join(text.split()), validate=True)
    except ValueError:
        raise InvalidInput("is not base64", *place) from None
