"""Reads the flags that name Secrets, and the words that give their values. No message quotes such a word."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from orbit_api.model.secrets import Contents, EnvSource, Mount
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, at


def variables_from(text: str) -> EnvSource:
    """[VARIABLE=]NAME[/KEY]"""
    variable, _, source = text.rpartition("=")
    name, _, key = source.partition("/")
    if variable and not key:
        raise InvalidInput("a variable takes one key of a Secret: write VARIABLE=NAME/KEY", "--secret")
    with at("--secret"):
        return EnvSource(secret=name, key=key, name=variable)


def files_from(text: str) -> Mount:
    """PATH=NAME[/KEY]"""
    path, equals, source = text.rpartition("=")
    name, _, key = source.partition("/")
    if not equals:
        raise InvalidInput("must be PATH=NAME or PATH=NAME/KEY", "--secret-file")
    with at("--secret-file"):
        return Mount(secret=name, key=key, path=path)


def contents_of(words: Sequence[str], files: Sequence[str]) -> Contents:
    """Each word is KEY=VALUE, or the KEY of a variable here. Each file is [KEY=]PATH, where - is standard input."""
    pairs = []
    for position, (key, equals, value) in enumerate((each.partition("=") for each in words), 1):
        if not equals and key not in os.environ:
            raise InvalidInput(f"word {position} after the name is neither KEY=VALUE nor a variable that is set here")
        pairs.append((key, os.fsencode(value if equals else os.environ[key])))
    for key, equals, path in (each.partition("=") for each in files):
        pairs.append((key, _read(path)) if equals else (Path(key).name, _read(key)))
    if not pairs:
        raise InvalidInput("give its values, as KEY=VALUE or with --from-file")
    if len(dict(pairs)) < len(pairs):
        raise InvalidInput("a key is given twice")
    with at("the Secret"):
        return Contents.parse(dict(pairs))


def _read(path: str) -> bytes:
    try:
        with sys.stdin.buffer if path == "-" else Path(path).expanduser().open("rb") as file:
            content = file.read(limits.OBJECT_BYTES + 1)
    except OSError as error:
        raise InvalidInput((error.strerror or "").lower(), source=path) from None
    if len(content) > limits.OBJECT_BYTES:
        raise InvalidInput(f"is larger than the limit of {limits.OBJECT_BYTES:,} bytes", source=path)
    return content
