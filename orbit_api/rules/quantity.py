"""Kubernetes quantities: `500m`, `1.5Gi`, `12e6`. All arithmetic is exact."""

import re
from fractions import Fraction

from orbit_api.primitives.errors import InvalidInput, quoted

BINARY = {"Ei": 2**60, "Pi": 2**50, "Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
DECIMAL = {"E": 10**18, "P": 10**15, "T": 10**12, "G": 10**9, "M": 10**6, "k": 10**3}
_FACTORS: dict[str, Fraction | int] = {
    **BINARY,
    **DECIMAL,
    "": 1,
    "m": Fraction(1, 10**3),
    "u": Fraction(1, 10**6),
    "n": Fraction(1, 10**9),
}
# The limits on digits keep `1e999999999` from being computed.
_QUANTITY = re.compile(
    r"(?P<number>[+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))"
    r"(?:[eE](?P<exponent>[+-]?[0-9]{1,3})|(?P<suffix>[A-Za-z]{0,3}))"
)


def parse_quantity(text: str) -> Fraction:
    """The value in base units: cores, bytes or things."""
    match = _QUANTITY.fullmatch(text)
    if match is None or (match["suffix"] or "") not in _FACTORS:
        raise InvalidInput(f"{quoted(text)} is not a quantity; {_advice(text)}")
    factor = Fraction(10) ** int(match["exponent"]) if match["exponent"] else _FACTORS[match["suffix"]]
    return Fraction(match["number"]) * factor


def _advice(text: str) -> str:
    near = re.fullmatch(r"([0-9]{1,20}(?:\.[0-9]{1,20})?) ?([KMGTPE])(?:I|B|IB)?", text.upper())
    return f"did you mean {near[1]}{near[2]}i?" if near else "write it like 2, 500m or 4Gi"


def spell_milli(milli: int) -> str:
    return f"{milli}m" if milli % 1000 else str(milli // 1000)


def spell_bytes(size: int) -> str:
    """The shortest exact spelling."""
    exact = (f"{size // by}{suffix}" for suffix, by in (BINARY | DECIMAL).items() if size and size % by == 0)
    return min((*exact, str(size)), key=len)


def describe_milli(milli: int) -> str:
    return f"{milli // 1000}.{milli % 1000:03}".rstrip("0").rstrip(".")


def describe_bytes(size: int) -> str:
    """For people: rounded down to two decimals, so that a shortage never reads as enough."""
    for suffix, by in BINARY.items():
        if size >= by:
            return describe_milli(size * 100 // by * 10) + suffix
    return str(size)


def describe_duration(seconds: float) -> str:
    """For people, in its two largest units: 45s, 1h30m, 2d4h."""
    if seconds < 60:
        return f"{seconds:.3g}s"
    left, parts = round(seconds), list[str]()
    for unit, length in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, left = divmod(left, length)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return "".join(parts[:2])
