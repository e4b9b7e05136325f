"""Checks on names, labels, paths and counts, which every model type shares."""

import re
from collections.abc import Iterable, Mapping, Sized

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, quoted

_PLAIN_NAME = re.compile(rf"[\w.-]{{1,{limits.NAME_LENGTH}}}", re.ASCII).fullmatch
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}")
_TOKEN = re.compile(r"[0-9a-f]{32}")


def check_text(text: str, *place: str | int, longest: int = limits.NAME_LENGTH) -> None:
    """Raises InvalidInput unless the text is safe to show on one line of a terminal."""
    if len(text) > longest:
        raise InvalidInput(f"is {len(text)} characters long; the limit is {longest}", *place)
    if not text.replace("\u200d", "").isprintable():  # The joiner is part of many emoji.
        raise InvalidInput(f"{quoted(text)} has a control character or an unusual space", *place)
    if "\ufffd" in text:
        raise InvalidInput(f"{quoted(text)} has bytes that are not UTF-8; save the file as UTF-8", *place)


def check_name(name: str, *place: str | int) -> None:
    if _PLAIN_NAME(name):
        return
    if not name.strip():
        raise InvalidInput("must not be empty", *place)
    check_text(name, *place)
    if "/" in name or name != name.strip():
        raise InvalidInput(f"{quoted(name)} must have no slash, and no space at either end", *place)


def check_id(text: str, *place: str | int) -> None:
    check_text(text, *place, longest=limits.ID_LENGTH)


def check_label_key(key: str, *place: str | int) -> None:
    if not key:
        raise InvalidInput("a label's key must not be empty", *place)
    check_text(key, *place, longest=limits.LABEL_KEY_LENGTH)


def check_labels(labels: Mapping[str, str], *place: str | int) -> None:
    check_size(labels, limits.LABELS, *place)
    for key, value in labels.items():
        check_label_key(key, *place)
        check_text(value, *place, key)


def check_size(items: Sized, most: int, *place: str | int) -> None:
    if len(items) > most:
        raise InvalidInput(f"has {len(items):,} entries; the limit is {most:,}", *place)


def check_range(value: float, least: float, most: float, *place: str | int) -> None:
    if not least <= value <= most:
        raise InvalidInput(f"must be from {least:,} to {most:,}, not {quoted(value)}", *place)


def check_unique(names: Iterable[str], *place: str | int) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InvalidInput(f"{quoted(name)} is given twice", *place)
        seen.add(name)


def check_digest(digest: str, *place: str | int) -> None:
    """The format is strict, because a digest is used as a file name."""
    if not _DIGEST.fullmatch(digest):
        raise InvalidInput(f"{quoted(digest)} is not sha256: and 64 hex digits", *place)


def check_token(token: str, *place: str | int) -> None:
    """The format is strict, because a token is used as a file name."""
    if not _TOKEN.fullmatch(token):
        raise InvalidInput(f"{quoted(token)} is not 32 hex digits", *place)


def check_inner_path(path: str, *place: str | int) -> None:
    check_text(path, *place, longest=4096)
    if not path or path.startswith("/") or ".." in path.split("/"):
        raise InvalidInput(f"{quoted(path)} must be a path within the working directory, with no '..'", *place)
