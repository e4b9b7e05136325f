"""YAML and JSON, as plain values that remember their lines.

Every YAML scalar stays text (or None) until a schema says what it is, so `name: no` and `cpu: 1e3` mean
what they say. The tree is built from the parser's events, because that is where nesting and alias
expansion can be refused before they cost anything.
"""

import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import yaml

from orbit_api.primitives import limits
from orbit_api.primitives.errors import FieldPath, InvalidInput, quoted

_JSON = re.compile(r'\s*(\{\s*["}]|\[\s*\{\s*")')
_BETWEEN_JSON = re.compile(r"\s+|^(---|\.\.\.)(?=\s|\Z)|(?:^|(?<=\s))#.*", re.MULTILINE)  # YAML's separators too.
_NULLS = ("", "~", "null", "Null", "NULL")
_NAME_KEYS = ("name", "namespace", "team")
_MERGE = "<<"
_TEXT_TAG = "tag:yaml.org,2002:str"

Unquoted = Callable[[str], Any]


class _Map(dict[str, Any]):
    __slots__ = ("lines",)
    lines: dict[str, int]


@dataclass(frozen=True)
class Document:
    """A value from a file. `place` is its path within the file's document, if it is part of a list."""

    value: Any
    file: str
    line: int = 0
    place: FieldPath = ()

    def child(self, *steps: str | int) -> "Document":
        value, line = self.value, self.line
        for step in steps:
            if isinstance(value, _Map):
                line = value.lines.get(str(step), line)
            try:
                value = value[step]
            except (LookupError, TypeError):
                value = None
            if isinstance(step, int) and isinstance(value, _Map):
                line = min(value.lines.values(), default=line)
        return Document(value, self.file, line, (*self.place, *steps))

    @property
    def source(self) -> str:
        return f"{self.file}, line {self.line}" if self.line else self.file

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Adds the file and line to any InvalidInput raised inside."""
        try:
            yield
        except InvalidInput as error:
            if error.source:
                raise
            found = self.child(*error.place)
            raise InvalidInput(error.cause, *found.place, source=found.source) from None


def read_documents(text: str, file: str, unquoted: Unquoted = str) -> Iterator[Document]:
    """Yields each non-empty document. `unquoted` converts the text of each number or plain scalar to its value."""
    documents = (_json_documents if _JSON.match(text) else _yaml_documents)(text, file, unquoted)
    return (document for document in documents if document.value is not None)


def _json_documents(text: str, file: str, unquoted: Unquoted) -> Iterator[Document]:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = {key: _tidied(key, value) for key, value in pairs}
        if len(values) < len(pairs):
            keys = sorted(key for key, _ in pairs)
            twice = next(key for key, following in itertools.pairwise(keys) if key == following)
            raise InvalidInput(f"the key {quoted(twice)} is given twice", source=file)
        return values

    decoder = json.JSONDecoder(object_pairs_hook=unique, parse_int=unquoted, parse_float=unquoted, parse_constant=str)
    position = 0
    while (position := _skip_separators(text, position)) < len(text):
        if not _JSON.match(text, position) and text[:position].rstrip().endswith("\n---"):  # YAML follows.
            yield from _yaml_documents("\n" * text.count("\n", 0, position) + text[position:], file, unquoted)
            return
        try:
            value, position = decoder.raw_decode(text, position)
        except json.JSONDecodeError as error:
            raise InvalidInput(f"not valid JSON: {error.msg}", source=f"{file}, line {error.lineno}") from None
        except RecursionError:
            raise InvalidInput("is nested too deeply", source=file) from None
        yield Document(value, file)


def _skip_separators(text: str, position: int) -> int:
    while separator := _BETWEEN_JSON.match(text, position):
        position = separator.end()
    return position


def _tidied(key: str, value: Any) -> Any:
    """Normalizes the Unicode in names, since an accent can be encoded in two ways and both must give the same name."""
    return unicodedata.normalize("NFC", value) if key in _NAME_KEYS and isinstance(value, str) else value


def _yaml_documents(text: str, file: str, unquoted: Unquoted) -> Iterator[Document]:
    builder = _Builder(yaml.parse(text, yaml.CBaseLoader), file, unquoted)
    try:
        yield from builder.documents()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        nearby = "\n".join(text.splitlines()[max(line - 3, 0) : line])
        raise InvalidInput(
            f"not valid YAML: {_cause(nearby) or error.problem}", source=f"{file}, line {line}"
        ) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise InvalidInput("has a control character; it is not YAML", source=f"{file}, line {line}") from None


def _cause(lines: str) -> str:
    """Names a common copy-and-paste mistake in these lines, which the parser's own message would not explain."""
    if "\u00a0" in lines:
        return "there is a no-break space; replace it with a plain one"
    if re.search(r"^ *\t", lines, re.MULTILINE):
        return "a line is indented with a tab; use spaces"
    if "```" in lines:
        return "remove the ``` lines around it"
    return "remove the // comment" if re.search(r"^\s*//", lines, re.MULTILINE) else ""


class _Anchor(NamedTuple):
    value: Any
    size: int


class _Builder:
    def __init__(self, events: Iterator[yaml.Event], file: str, unquoted: Unquoted) -> None:
        self._events = events
        self._unquoted = unquoted
        self._file = file
        self._anchors: dict[str, _Anchor] = {}
        self._values = 0
        self._aliased = 0

    def documents(self) -> Iterator[Document]:
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                yield Document(self._value(event, 0), self._file, _line(event))

    def _value(self, event: Any, depth: int, *, is_key: bool = False) -> Any:
        if depth > limits.NESTING:
            raise self._error(event, f"is nested more than {limits.NESTING} deep")
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        values_before = self._values
        self._values += 1
        value: Any
        if isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(depth + 1)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._until(yaml.SequenceEndEvent)]
        elif event.style:
            value = event.value
        elif event.value in _NULLS:
            value = None
        else:
            value = event.value if is_key or event.tag == _TEXT_TAG else self._unquoted(event.value)
        if event.anchor:
            self._anchors[event.anchor] = _Anchor(value, self._values - values_before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f"no anchor {quoted(event.anchor)} comes before this alias")
        value, size = self._anchors[event.anchor]
        self._values += size
        self._aliased += size
        if self._aliased > limits.ALIASED_VALUES:
            raise self._error(event, f"aliases expand to more than {limits.ALIASED_VALUES:,} values")
        return value

    def _mapping(self, depth: int) -> _Map:
        mapping = _Map()
        mapping.lines = {}
        for event in self._until(yaml.MappingEndEvent):
            key, value = self._value(event, depth, is_key=True), self._value(next(self._events), depth)
            if not isinstance(key, str):
                raise self._error(event, "a key must be plain text; is this a template that was not rendered?")
            if key in mapping.lines:
                raise self._error(event, f"the key {quoted(key)} is given twice; is a --- missing?")
            mapping[key], mapping.lines[key] = _tidied(key, value), _line(event)
            if key == _MERGE:
                self._merge(mapping, mapping.pop(key), event)
        return mapping

    def _merge(self, mapping: _Map, value: Any, event: Any) -> None:
        for base in value if isinstance(value, list) else [value]:
            if not isinstance(base, dict):
                raise self._error(event, "only mappings can be merged with <<")
            for key, item in base.items():
                mapping.setdefault(key, item)

    def _until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self._events), end):
            yield event

    def _error(self, event: Any, cause: str) -> InvalidInput:
        return InvalidInput(cause, source=f"{self._file}, line {_line(event)}")


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
