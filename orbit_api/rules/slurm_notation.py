"""Slurm's ways of writing lists of hosts, counts for each node, and the names of output files."""

import itertools
import re
from collections.abc import Iterable, Mapping

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, quoted

PARTITION_PREFIX = "partition.slurm/"  # This and FEATURE_PREFIX are prefixes of node labels.
FEATURE_PREFIX = "feature.slurm/"

_NUMBERED = re.compile(r"(.*?)([0-9]{1,18})", re.DOTALL)
_RANGE = re.compile(r"([0-9]{1,18})(?:-([0-9]{1,18}))?")
_PATTERN = re.compile(r"%([0-9]{0,9})(.)", re.DOTALL)
_WIDEST = 10  # Slurm pads a number to at most this many digits.


def spell_hosts(names: Iterable[str]) -> str:
    """A Slurm host list, in the order given: n1, n2 and gpu become n[1-2],gpu."""
    parts = ((found[1], found[2]) if (found := _NUMBERED.fullmatch(name)) else (name, "") for name in names)
    spelled = []
    for (stem, is_numbered), group in itertools.groupby(parts, lambda each: (each[0], bool(each[1]))):
        numbers = [number for _, number in group]
        if not is_numbered or not numbers[1:]:
            spelled += [stem + number for number in numbers]
            continue
        spans = [[numbers[0]] * 2]
        for number in numbers[1:]:
            if number == str(int(spans[-1][1]) + 1).zfill(len(spans[-1][0])):
                spans[-1][1] = number
            else:
                spans.append([number, number])
        spelled.append(f"{stem}[{','.join(first if first == last else f'{first}-{last}' for first, last in spans)}]")
    return ",".join(spelled)


def host_order(name: str) -> tuple[str, int, str]:
    """A sort key that puts n2 before n10."""
    return (found[1], len(found[2]), found[2]) if (found := _NUMBERED.fullmatch(name)) else (name, 0, "")


def parse_hosts(text: str) -> list[str]:
    """Expands a Slurm host list to host names. Raises InvalidInput."""
    names: list[str] = []
    if not re.fullmatch(r"[^\[\]]*(\[[^\[\]]*\][^\[\]]*)*", text):
        raise InvalidInput(f"{quoted(text)} is not a list of hosts: its brackets do not match")
    for entry in re.findall(r"(?:[^,\s\[]|\[[^\]]*\])+", text):
        pieces = re.split(r"\[([^\]]*)\]", entry)
        choices = [_numbers_in(each) if position % 2 else [each] for position, each in enumerate(pieces)]
        names += itertools.islice(map("".join, itertools.product(*choices)), limits.NODES + 1)
        if len(names) > limits.NODES:
            raise InvalidInput(f"{quoted(text)} has more than {limits.NODES:,} hosts")
    return names


def _numbers_in(text: str) -> list[str]:
    numbers: list[str] = []
    for part in text.split(","):
        if not (found := _RANGE.fullmatch(part)) or not (span := range(int(found[1]), int(found[2] or found[1]) + 1)):
            raise InvalidInput(f"{quoted(part)} is not a range of hosts, such as 1-4")
        numbers += (str(each).zfill(len(found[1])) for each in span[: limits.NODES + 1 - len(numbers)])
    return numbers


def spell_counts(counts: Iterable[int]) -> str:
    """Counts in Slurm's notation: 2, 2 and 1 become 2(x2),1."""
    runs = ((count, len(list(alike))) for count, alike in itertools.groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def even_counts(total: int, places: int) -> list[int]:
    """Divides `total` evenly. The first places get the remainder."""
    return [total // places + (place < total % places) for place in range(places)]


def file_name(pattern: str, values: Mapping[str, int | str]) -> str:
    """Fills in a file name pattern from `values`, by letter. A backslash turns patterns off. Unknown letters stay."""

    def filled(found: re.Match[str]) -> str:
        if isinstance(value := values.get(found[2]), int):
            return str(value).zfill(min(int(found[1] or 0), _WIDEST))
        return "%" if found[0] == "%%" else found[0] if value is None else value

    return pattern.replace("\\", "") if "\\" in pattern else _PATTERN.sub(filled, pattern)


def file_values(job_id: int, own_id: int, task: int | None, name: str, user: str) -> dict[str, int | str]:
    """The pattern values for a job's own command. `own_id` is the id of an array's task."""
    of_job: dict[str, int | str] = {"A": job_id, "j": own_id, "J": own_id, "x": name, "u": user}
    return of_job | {"a": 2**32 - 2 if task is None else task, "b": (task or 0) % 10, "n": 0, "t": 0, "s": "batch"}
