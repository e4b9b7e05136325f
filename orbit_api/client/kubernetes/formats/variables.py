"""A container's variables and command. Values from the file are expanded here, and the rest on the node."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from orbit_api.client.kubernetes.formats import schema
from orbit_api.model.variables import escaped, expanded
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels

INDEX_VARIABLE = "JOB_COMPLETION_INDEX"
# The fieldRefs that a capsule's own variables can stand for.
_FIELDS = {
    "metadata.name": "CAPSULE_NAME",
    "metadata.annotations['batch.kubernetes.io/job-completion-index']": INDEX_VARIABLE,
    "metadata.labels['batch.kubernetes.io/job-completion-index']": INDEX_VARIABLE,
}
_NAME = re.compile(r"[\w.-]+")
_MOST_EXPANDED = 128 * 1024  # What Linux allows one argument or variable.


def words_and_variables(container: schema.Container, *, is_indexed: bool) -> dict[str, Any]:
    """The Payload fields for the command and variables. With no command, `args` go to the image's entrypoint."""
    own: dict[str, str] = {}
    later: set[str] = set()  # The variables whose values only the node knows.

    def value_of(name: str) -> str | None:
        is_for_node = name in later or (container.env_from and _NAME.fullmatch(name))
        return own.get(name, f"$({name})" if is_for_node else None)

    for each in container.env:
        if each.value_from.secret_key_ref or each.value_from.config_map_key_ref:
            own.pop(each.name, None)
            later.add(each.name)
        elif variable := variable_for(each.value_from):
            own[each.name] = f"$({variable})"
        elif not each.value_from.model_extra:
            own[each.name] = _bounded(each.value or "", value_of, escaped)
    # The Job controller adds it last, so only the command and args can refer to it.
    later.update([INDEX_VARIABLE] * is_indexed)
    words = [_bounded(each, value_of, escaped) for each in (*container.command, *container.args)]
    texts = [each if later or container.env_from else each.replace("$$", "") for each in (*words, *own.values())]
    if not (expands := any("$(" in each for each in texts)):
        words, own = [e.replace("$$", "$") for e in words], {name: e.replace("$$", "$") for name, e in own.items()}
    return {"command" if container.command else "args": tuple(words), "env": Labels.parse(own), "expands": expands}


def variable_for(source: schema.ValueSource) -> str:
    field = (source.model_extra or {}).get("fieldRef")
    return _FIELDS.get(str(field.get("fieldPath")), "") if isinstance(field, Mapping) else ""


def probe_command(container: schema.Container, command: list[str]) -> tuple[str, ...]:
    """Expands a probe's command as the kubelet does: only with the values in the file, which are not expanded."""
    written = {each.name: each.value or "" for each in container.env}
    return tuple(_bounded(each, written.get, str) for each in command)


def _bounded(text: str, value_of: Callable[[str], str | None], literal: Callable[[str], str]) -> str:
    size = 0

    def counted(name: str) -> str | None:
        nonlocal size
        if (size := size + len((value := value_of(name)) or "")) > _MOST_EXPANDED:
            raise InvalidInput(f"{quoted(text)} expands to more than {_MOST_EXPANDED:,} characters")
        return value

    return expanded(text, counted, literal)
