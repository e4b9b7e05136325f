"""The replica count that one target asks for. It uses fractions: in floats, 25 * 14% / 50% would round up to 8."""

import math
from collections.abc import Sequence
from enum import StrEnum
from fractions import Fraction
from typing import NamedTuple


class Reading(NamedTuple):
    """One capsule's reading. `usage` is None without a fresh sample. An `unready` capsule takes no load yet."""

    request: int | None
    usage: int | None
    unready: bool = False


class Target(NamedTuple):
    """`amount` is a percentage of the request if `is_share`, and otherwise the mean usage per capsule."""

    amount: int
    is_share: bool


class Wish(NamedTuple):
    """A desired replica count. `level` is the measured usage, in the target's unit."""

    replicas: int
    level: int


class Blind(StrEnum):
    NO_METRICS = "has no fresh samples"
    MISSING_REQUEST = "has no request to measure against"


def wish_for(
    target: Target, readings: Sequence[Reading], current: int, tolerance_up: Fraction, tolerance_down: Fraction
) -> Wish | Blind:
    measured = [each for each in readings if not each.unready and each.usage is not None]
    if not measured:
        return Blind.NO_METRICS
    if target.is_share and not all(each.request for each in readings):
        return Blind.MISSING_REQUEST

    def level_of(counted: Sequence[Reading]) -> int:
        used = sum(each.usage or 0 for each in counted)
        return 100 * used // sum(each.request or 0 for each in counted) if target.is_share else used // len(counted)

    level = level_of(measured)
    missing = [each for each in readings if not each.unready and each.usage is None]
    # Unknown usage is assumed to have whichever value argues against scaling.
    if level > target.amount:
        counted = measured + [each._replace(usage=0) for each in readings if each.unready or each.usage is None]
    else:
        counted = measured + [each._replace(usage=_busy(target, each)) for each in missing]
    ratio = Fraction(level_of(counted), target.amount)
    if level > target.amount and ratio > 1 + tolerance_up:
        # A rollout's extra capsules are not multiplied.
        return Wish(max(math.ceil(ratio * min(len(counted), current)), current), level)
    if level < target.amount and ratio < 1 - tolerance_down:
        return Wish(min(math.ceil(ratio * len(counted)), current), level)
    return Wish(current, level)


def _busy(target: Target, reading: Reading) -> int:
    return (reading.request or 0) * max(100, target.amount) // 100 if target.is_share else target.amount
