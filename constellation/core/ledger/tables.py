"""Writes to the ledger's dicts."""

from typing import Any, TypeVar

K = TypeVar("K")
G = TypeVar("G")
V = TypeVar("V")


def put(table: dict[K, V], key: K, value: V, keep: bool) -> V | None:
    if not keep:
        return table.pop(key, None)
    before = table.get(key)
    table[key] = value
    return before


def put_grouped(groups: dict[G, dict[K, V]], group: G, key: K, value: V, keep: bool) -> V | None:
    if keep and group not in groups:
        groups[group] = {key: value}
        return None
    before = put(members := groups.get(group, {}), key, value, keep)
    if not members:
        groups.pop(group, None)
    return before


def copy_dicts(value: Any) -> Any:
    if type(value) is not dict:
        return value
    return {key: dict(item) if type(item) is dict else item for key, item in value.items()}
