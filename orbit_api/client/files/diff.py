"""The difference between two versions of an object, as `diff -u` of their YAML."""

import difflib
import json
from typing import Any

from orbit_api.model.mission import Mission


def unified_diff(name: str, before: dict[str, Any], after: dict[str, Any]) -> str:
    """An empty `before` or `after` stands for an object that does not exist."""
    import yaml  # Only a dry run pays for this import.

    old, new = (
        yaml.safe_dump(json.loads(json.dumps(each)), width=1000).splitlines() if each else []
        for each in (before, after)
    )
    return "\n".join(difflib.unified_diff(old, new, f"{name} (now)", f"{name} (after)", lineterm=""))


def mission_diff(before: Mission | None, after: Mission) -> str:
    from orbit_api.client.files.native import as_document

    return unified_diff(f"Mission {after.key}", as_document(before) if before else {}, as_document(after))
