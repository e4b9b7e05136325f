"""Label selectors as kubectl spells them: `tier=web,region in (eu,us),gpu,!spot,env!=prod`."""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import Operator, Requirement

# An environment variable's value is split into words and rejoined with commas, so commas may stand for spaces.
_TERM = re.compile(
    r"(?P<key>[^\s,=!()]+)[\s,]+(?P<word>in|notin)[\s,]*\((?P<values>[^()]*)\)(?=\s*(?:,|$))|[^\s,][^,]*", re.IGNORECASE
)
_COMPARISON = re.compile(r"([^=!]+)(!=|==|=)(.*)", re.DOTALL)
_KEY = re.compile(r"(!?)\s*([^\s=!()<>:]+)")
_FORMS = "KEY=VALUE, KEY!=VALUE, KEY in (A,B), KEY notin (A,B), KEY or !KEY"


class Selector(NamedTuple):
    """`labels` are the plain equalities, which every release understands."""

    labels: Labels = Labels()
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        return cls.of(requirements_in(text))

    @classmethod
    def of(cls, requirements: Iterable[Requirement]) -> "Selector":
        equal: dict[str, str] = {}
        others = []
        for each in requirements:
            if each.operator is not Operator.EQUAL:
                others.append(each)
            elif equal.setdefault(each.key, each.values[0]) != each.values[0]:
                raise InvalidInput(f"{quoted(each.key)} is given two values; for either, write KEY in (A,B)")
        return cls(Labels.parse(equal), tuple(others))

    @property
    def all_requirements(self) -> tuple[Requirement, ...]:
        return (*(Requirement(key, Operator.EQUAL, (value,)) for key, value in self.labels.items()), *self.requirements)

    def match(self, labels: Mapping[str, str]) -> bool:
        return self.labels.match(labels) and all(each.met_by(labels) for each in self.requirements)


def requirements_in(text: str) -> tuple[Requirement, ...]:
    return tuple(map(_requirement, _TERM.finditer(text)))


def _requirement(term: re.Match[str]) -> Requirement:
    if term["word"]:
        values = tuple(filter(None, map(str.strip, term["values"].split(","))))
        return Requirement(term["key"], Operator.IN if term["word"].lower() == "in" else Operator.NOT_IN, values)
    if comparison := _COMPARISON.fullmatch(text := term[0].strip()):
        key, sign, value = map(str.strip, comparison.groups())
        return Requirement(key, Operator.NOT_IN if sign == "!=" else Operator.EQUAL, (value,))
    if bare := _KEY.fullmatch(text):
        return Requirement(bare[2], Operator.DOES_NOT_EXIST if bare[1] else Operator.EXISTS)
    raise InvalidInput(f"{quoted(text)} must be {_FORMS}")
