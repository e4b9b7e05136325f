"""Spreads a Module's replicas over nodes, zones or the values of any other label."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from constellation.core.ledger.records import StoredCapsule
from constellation.core.scheduler.placement.eligibility import Eligibility
from constellation.core.scheduler.placement.node_table import Floats
from orbit_api.model.mission import Module, Spread
from orbit_api.model.node import Node
from orbit_api.rules.room_arrays import Ints, Mask

_COST_PER_SIBLING = 1000.0  # Above any policy's score, so that spreading comes first.


class Crowding(NamedTuple):
    """By column: the nodes that a required spread rules out, and the cost that a preferred one adds."""

    barred: Mask
    costs: Floats


class Siblings(NamedTuple):
    """Counts of a Module's placed capsules by column: `peers` of one revision, and `outgoing` for the rest.

    Skew is measured among peers only, so that it still holds once the outgoing capsules have gone.
    """

    revision: int
    peers: Counter[int]
    outgoing: Counter[int]

    def note(self, capsule: StoredCapsule, node: Node, column: int, sign: int) -> None:
        (self.peers if capsule.revision == self.revision and not node.draining else self.outgoing)[column] += sign

    def per_domain(self, spread: Spread, domains: Ints) -> Floats:
        peers = _per_domain(domains, self.peers)
        counts_all = self.outgoing and spread.at_most and spread.required and not spread.per_revision
        return peers + _per_domain(domains, self.outgoing) if counts_all else peers


def crowding(module: Module, siblings: Siblings, eligibility: Eligibility) -> Crowding:
    selected = eligibility.of(module.envelope.demand.constraints).selected
    barred, costs = np.zeros(len(selected), bool), np.zeros(len(selected))
    for spread in module.spread:
        domains = eligibility.domains(spread.key)
        labelled = domains > 0
        per_domain = siblings.per_domain(spread, domains)
        beside = per_domain[domains]
        if not spread.required:
            costs += np.where(labelled, beside, per_domain.max() + 1) * _COST_PER_SIBLING
        elif spread.at_most:
            barred |= labelled & (beside >= spread.at_most)
        else:
            # As in Kubernetes, a domain counts even when its nodes are full, tainted or cordoned.
            emptiest = beside[labelled & selected].min(initial=np.inf)
            barred |= ~labelled | (beside + 1 - emptiest > spread.max_skew)
    return Crowding(barred, costs)


def most_spread(module: Module, siblings: Siblings, copies: Ints, eligibility: Eligibility) -> int:
    """The most further replicas that each required spread allows, where the nodes have room for `copies`."""
    selected = eligibility.of(module.envelope.demand.constraints).selected
    most = int(copies.sum())
    for spread in (each for each in module.spread if each.required):
        domains = eligibility.domains(spread.key)
        placed, room = siblings.per_domain(spread, domains), np.bincount(domains, copies, minlength=1)
        if spread.at_most:
            ceiling, unlabelled = float(spread.at_most), room[0]
        else:
            counted = domains[selected & (domains > 0)]
            ceiling, unlabelled = (placed + room)[counted].min(initial=np.inf) + spread.max_skew, 0
        most = min(most, int(np.minimum(room, np.maximum(ceiling - placed, 0))[1:].sum() + unlabelled))
    return most


def _per_domain(domains: Ints, siblings: Mapping[int, int]) -> Floats:
    columns = np.fromiter(siblings, np.int64, len(siblings))
    weights = np.fromiter(siblings.values(), np.int64, len(siblings))
    return np.bincount(domains[columns], weights, minlength=domains.max(initial=0) + 1).astype(np.float64)
