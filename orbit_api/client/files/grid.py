"""A CSV file as people save it: any usual separator, a title above the header, empty rows, grouped digits."""

import csv
import io
import itertools
import re
import unicodedata
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal

from orbit_api.primitives.errors import InvalidInput, quoted

_SEPARATORS = ",;\t|"
_LINES_ABOVE_HEADER = 50
_PLAIN_NUMBER = re.compile(r"[+-]?([0-9]{1,30}(\.[0-9]{0,30})?|\.[0-9]{1,30})([eE][+-]?[0-9]{1,2})?")
_THOUSANDS_OR_DECIMALS = re.compile(r"[1-9][0-9]{0,2}[.,][0-9]{3}")
_GROUPED = re.compile(
    r"(?P<whole>[1-9][0-9]{0,2}(?P<by>[ ,.'])[0-9]{3}((?P=by)[0-9]{3})*)((?!(?P=by))[.,](?P<rest>[0-9]+))?"
)


@dataclass(slots=True)
class Row:
    cells: dict[str, str]
    source: str
    separator: str

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def number(self, column: str) -> Decimal | int | None:
        """The cell's number, or None if the cell is empty."""
        if not (text := self.cells.get(column)):
            return None
        if text.isdecimal() and len(text) <= 30:
            return int(text)
        text = unicodedata.normalize("NFKC", text)
        # In a file that commas separate, a comma inside a number can only group thousands.
        if _THOUSANDS_OR_DECIMALS.fullmatch(text) and not (self.separator == "," and "," in text):
            raise self.error(column, f"{text} could have thousands or decimals; write it without the separator")
        if grouped := _GROUPED.fullmatch(text):
            text = f"{grouped['whole'].replace(grouped['by'], '')}.{grouped['rest'] or 0}"
        elif self.separator != ",":
            text = text.replace(",", ".", 1)
        if not _PLAIN_NUMBER.fullmatch(text):
            raise self.error(column, f"{quoted(self.text(column))} is not a number")
        if (number := Decimal(text)) < 0:
            raise self.error(column, f"{text} is negative")
        return number

    def error(self, column: str, cause: str) -> InvalidInput:
        return InvalidInput(cause, column, source=self.source)


@dataclass(frozen=True)
class Grid:
    """`columns` are the header's names in lower case, with underscores between words."""

    text: str
    file: str
    separator: str
    header_line: int
    columns: list[str]

    @classmethod
    def find(cls, text: str, file: str, known: Collection[str]) -> "Grid | None":
        """The header is the line near the top with the most known columns, if it has two or more."""
        best, most, by_letters = None, 1, {each.replace("_", ""): each for each in known}
        top = io.StringIO(text[:1_000_000], newline=None)
        for number, line in enumerate(itertools.islice(top, _LINES_ABOVE_HEADER), start=1):
            for separator in _SEPARATORS if len(line) < csv.field_size_limit() else "":
                cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
                columns = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells]
                columns = [by_letters.get(each.replace("_", ""), each) for each in columns]  # Such as "Job ID".
                if (count := len(set(columns) & set(known))) > most:
                    best, most = cls(text, file, separator, number, columns), count
        for column in known if best else ():
            if best and best.columns.count(column) > 1:
                raise InvalidInput(f"the column {column} is there twice", source=best.source)
        return best

    @property
    def source(self) -> str:
        return f"{self.file}, line {self.header_line}"

    def rows(self) -> Iterator[Row]:
        is_ascii = self.text.isascii()
        lines = itertools.islice(io.StringIO(self.text, newline=None), self.header_line, None)
        reader = csv.reader(lines, delimiter=self.separator, skipinitialspace=True)
        last_line = 0
        try:
            for raw in reader:
                source, last_line = f"{self.file}, line {self.header_line + last_line + 1}", reader.line_num
                cells = list(map(str.strip, raw if is_ascii else (unicodedata.normalize("NFC", each) for each in raw)))
                if any(cells[len(self.columns) :]):
                    raise InvalidInput(f"has {len(cells)} cells, and the header {len(self.columns)}", source=source)
                if any(cells) and cells != ["```"]:
                    yield Row(dict(zip(self.columns, cells, strict=False)), source, self.separator)
        except csv.Error as error:
            source = f"{self.file}, line {self.header_line + last_line + 1}"
            raise InvalidInput(f"not valid CSV: {error}; is a quote left open?", source=source) from None
