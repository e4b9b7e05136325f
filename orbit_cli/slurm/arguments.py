"""Parses a command line as getopt_long does. Python's getopt does not support options with optional values."""

import os
from collections import deque
from collections.abc import Iterator, Sequence

from orbit_cli.slurm.errors import SlurmError

SLURM_VERSION = "22.05.8"  # The Slurm version whose output these commands follow.

Given = dict[str, str]  # By long name. An option without a value has "".


class Options:
    """`table` has a word for each option: [LETTER:]NAME, then = if it takes a value, or ? if the value is optional.

    NAME>OTHER makes NAME an alias of OTHER. `refused` lists, in the same way, the options that Orbit cannot honour.
    """

    def __init__(self, program: str, table: str, refused: str = "", *, code: int = 1, usage: str = "") -> None:
        self.program, self._code, self._usage = program, code, usage
        self._kinds: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._letters: dict[str, str] = {}
        self._honoured = [*table.split(), "help", "usage", "V:version"]
        for word in (*refused.split(), *self._honoured):
            letter, _, spelled = word.rstrip("=?").rpartition(":")
            name, _, meant = spelled.partition(">")
            self._names[name], self._kinds[meant or name] = meant or name, word[-1] if word[-1] in "=?" else ""
            self._letters |= {letter: meant or name} if letter else {}
        self._refused = {each.rstrip("=?").rpartition(":")[2] for each in refused.split()}

    def read(
        self, words: Sequence[str], *, anywhere: bool = False, joins: Sequence[str] = ()
    ) -> tuple[Given, list[str]]:
        """Returns the options and the other words. Options end at the first other word, unless `anywhere` is set.

        If an option is repeated, the last value wins, except that the values of options in `joins` are joined with
        commas.
        """
        given, left, others = Given(), deque(words), []
        while left and (word := left.popleft()) != "--":
            if not word.startswith("-") or word == "-":
                others.append(word)
                if anywhere:
                    continue
                break
            for name, value in self._long(word, left) if word.startswith("--") else self._short(word, left):
                earlier = given.pop(name, None)
                given[name] = f"{earlier},{value}" if earlier and name in joins else value
        self._answer_by_itself(given)
        self.check(given)
        return given, [*others, *left]

    def from_variables(self, prefix: str, names: str) -> Given:
        """Reads options from variables. `names` has each name after the prefix, with >OPTION if the option differs."""
        given = Given()
        for variable, _, option in (each.partition(">") for each in names.split()):
            name, value = option or variable.lower().replace("_", "-"), os.environ.get(prefix + variable)
            if value is not None and name in self._kinds and (value or self._kinds[name] != "="):
                is_off = not self._kinds[name] and value.lower() in ("0", "no", "false")
                given |= {} if is_off else {name: value if self._kinds[name] else ""}
        self.check(given)
        return given

    def check(self, given: Given) -> None:
        for name in (each for each in given if each in self._refused):
            raise SlurmError(f"Orbit cannot honour --{name}")

    def _long(self, word: str, left: deque[str]) -> Iterator[tuple[str, str]]:
        start, equals, value = word[2:].partition("=")
        fitting = [start] if start in self._names else sorted(each for each in self._names if each.startswith(start))
        if not fitting or not start:
            raise self._misused(f"unrecognized option '{word}'")
        if len({self._names[each] for each in fitting}) > 1:
            others = " ".join(f"'--{each}'" for each in fitting)
            raise self._misused(f"option '{word}' is ambiguous; possibilities: {others}")
        kind = self._kinds[name := self._names[fitting[0]]]
        if equals and not kind:
            raise self._misused(f"option '--{name}' doesn't allow an argument")
        if kind == "=" and not equals and not left:
            raise self._misused(f"option '--{name}' requires an argument")
        yield name, left.popleft() if kind == "=" and not equals else value

    def _short(self, word: str, left: deque[str]) -> Iterator[tuple[str, str]]:
        for position, letter in enumerate(word[1:], start=2):
            if (name := self._letters.get(letter)) is None:
                raise self._misused(f"invalid option -- '{letter}'")
            if not (kind := self._kinds[name]):
                yield name, ""
                continue
            if kind == "=" and not word[position:] and not left:
                raise self._misused(f"option requires an argument -- '{letter}'")
            yield name, word[position:] or (left.popleft() if kind == "=" else "")
            return

    def _misused(self, cause: str) -> SlurmError:
        advice = f'Try "{self.program} --help" for more information'
        return SlurmError(f"{self.program}: {cause}\n{advice}", self._code, bare=True)

    def _answer_by_itself(self, given: Given) -> None:
        if "version" in given:
            print(f"slurm {SLURM_VERSION}")
        elif "help" in given or "usage" in given:
            print(f"Usage: {self.program} [OPTIONS] {self._usage}".rstrip())
            print(f"\nThis is Orbit's {self.program}. Slurm's manual explains these options:\n")
            for letter, _, name in (each.rpartition(":") for each in self._honoured if ">" not in each):
                spelled = name.replace("=", "=VALUE").replace("?", "[=VALUE]")
                print(f"  {f'-{letter},' if letter else '':3} --{spelled}")
        else:
            return
        raise SystemExit(0)


def listed(text: str | None) -> list[str]:
    return [each for part in (text or "").split(",") if (each := part.strip())]
