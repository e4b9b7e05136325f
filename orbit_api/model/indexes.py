"""Sets of array indexes. Users write them as in Slurm, such as 0-29 or 1,5,10-50:10, and the code uses bit sets."""

import re
from collections.abc import Iterator

from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, quoted
from orbit_api.primitives.frozen import FrozenMap
from orbit_api.primitives.memory import bounded_cache

_PART = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([0-9]{1,9}))?)?")
_ONES = re.compile("1+")


@bounded_cache(1024, lambda _: limits.ARRAY_TASKS // 8)
def parse_indexes(text: str) -> int:
    """A number in which bit N is set for each index N."""
    if len(text) > limits.INDEXES_LENGTH:
        raise InvalidInput(f"is {len(text):,} characters long; the limit is {limits.INDEXES_LENGTH:,}")
    spans = [_span(part.strip()) for part in text.strip().removeprefix("[").removesuffix("]").split(",")]
    if sum(map(len, spans)) > 2 * limits.ARRAY_TASKS:
        raise InvalidInput("names the same indexes over and over")
    digits = bytearray(b"0") * max(each.stop for each in spans)
    for each in spans:
        digits[each.start : each.stop : each.step] = b"1" * len(each)
    return int(digits[::-1], 2)


def spans_in(bits: int) -> Iterator[range]:
    """Yields each range of consecutive indexes, lowest first."""
    return (range(*match.span()) for match in _ONES.finditer(f"{bits:b}"[::-1]))


def spell_indexes(bits: int) -> str:
    return ",".join(f"{each[0]}-{each[-1]}" if each[1:] else str(each[0]) for each in spans_in(bits))


def lowest_spans(bits: int, count: int) -> Iterator[range]:
    """Yields the lowest `count` indexes, as ranges. `bits` may be negative, for an unbounded set."""
    start = 0
    while bits and count > 0:
        gap = (bits & -bits).bit_length() - 1
        bits >>= gap
        length = count if bits == -1 else min((~bits & bits + 1).bit_length() - 1, count)
        yield range(start + gap, start := start + gap + length)
        bits, count = bits >> length, count - length


def _span(part: str) -> range:
    if not (match := _PART.fullmatch(part)):
        advice = "; in a file, `replicas` says how many run at once" * ("%" in part)
        raise InvalidInput(f"{quoted(part)} is not an index, or a range such as 0-29 or 0-100:5{advice}")
    first, last, step = int(match[1]), int(match[2] or match[1]), int(match[3] or 1)
    if last < first or not step:
        raise InvalidInput(f"{quoted(part)} must count upwards")
    if last >= limits.ARRAY_TASKS:
        raise InvalidInput(f"{last:,} is too high; the highest index is {limits.ARRAY_TASKS - 1:,}")
    return range(first, last + 1, step)


class SlotSets(FrozenMap[bytes]):
    """Sets of slots by name, each encoded by `packed`."""

    __slots__ = ()


def packed(bits: int) -> bytes:
    """Encodes a bit set as bytes. Index N is bit N % 8 of byte N / 8."""
    return bits.to_bytes((bits.bit_length() + 7) // 8, "little")


def has_slot(bits: bytes, slot: str) -> bool:
    byte, bit = divmod(int(slot), 8) if slot.isdecimal() else (len(bits), 0)
    return byte < len(bits) and bool(bits[byte] >> bit & 1)
