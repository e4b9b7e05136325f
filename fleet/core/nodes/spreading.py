"""Shares replicas out among zones, or the values of other labels, as their spread rules allow.

A cell is a set of nodes that have the same value for each rule's label. A rule's `domains` numbers each cell by its
value, from 1, with 0 for cells without the label.
"""

from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from orbit_api.model.mission import Spread
from orbit_api.rules.room_arrays import Ints

_MOST_ONE_BY_ONE = 500  # With several rules, room is found for at most this many replicas.


class SpreadRule(NamedTuple):
    """`counted` are the domains in which the skew is measured: all that the work selects, even if full or tainted."""

    spread: Spread
    domains: Ints
    counted: Ints


def shared_out(rules: Sequence[SpreadRule], room: Ints, replicas: int) -> Ints:
    """How many replicas go to each cell, given each cell's `room`. The total may be less than `replicas`."""
    room = room.copy()
    for rule in rules:
        if not rule.spread.at_most:
            room[rule.domains == 0] = 0
    if len(rules) == 1:
        return _levelled(rules[0], room, replicas)
    # Under several rules, early choices can leave no place for later replicas, and a scheduler does not look ahead.
    return min((_one_by_one(rules, room, replicas, crowds) for crowds in (False, True)), key=np.sum)


def _levelled(rule: SpreadRule, room: Ints, replicas: int) -> Ints:
    """Spreads replicas evenly under a single rule, where each cell is one domain."""
    by_domain = _per_domain(rule, room)
    ceiling = rule.spread.at_most or int(by_domain[rule.counted].min(initial=replicas)) + rule.spread.max_skew
    room = np.where(rule.domains > 0, np.minimum(room, ceiling), room)
    level = bisect_left(range(replicas), replicas, key=lambda level: np.minimum(room, level + 1).sum())
    shares: Ints = np.minimum(room, level)
    shares[(room > level).nonzero()[0][: replicas - shares.sum()]] += 1
    return shares


def _one_by_one(rules: Sequence[SpreadRule], room: Ints, replicas: int, crowds: bool) -> Ints:
    """Places each replica in the allowed cell with the fewest siblings or, with `crowds`, the most."""
    shares = np.zeros_like(room)
    placed = [_per_domain(rule, shares) for rule in rules]
    for _ in range(min(replicas, _MOST_ONE_BY_ONE)):
        able, siblings = shares < room, np.zeros_like(room)
        for (spread, domains, counted), counts in zip(rules, placed, strict=True):
            ceiling = spread.at_most or counts[counted].min(initial=replicas) + spread.max_skew
            able &= (counts[domains] < ceiling) | (domains == 0)
            siblings += counts[domains]
        if not len(cells := able.nonzero()[0]):
            break
        shares[cell := cells[(-siblings if crowds else siblings)[cells].argmin()]] += 1
        for rule, counts in zip(rules, placed, strict=True):
            counts[rule.domains[cell]] += 1
    return shares


def _per_domain(rule: SpreadRule, amounts: Ints) -> Ints:
    return np.bincount(rule.domains, amounts, int(rule.counted.max(initial=0)) + 1).astype(np.int64)
