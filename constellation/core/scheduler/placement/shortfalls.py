"""Says in one line why work fits nowhere."""

from collections.abc import Mapping

import numpy as np

from constellation.core.scheduler.placement.eligibility import VACANT
from constellation.core.scheduler.placement.rooms import Rooms
from orbit_api.model.reasons import Reason, Why
from orbit_api.rules.constraints import Objection
from orbit_api.rules.fit import Demand, comparisons
from orbit_api.rules.resources import GPU, Resources
from orbit_api.rules.room_arrays import Ints, Mask

CLOSEST_FIRST = (
    (Objection.NEEDS_UPGRADE, Reason.NEEDS_UPGRADE),
    (Objection.NO_IMAGES, Reason.NO_IMAGE_AGENT),
    (Objection.UNHEALTHY, Reason.NODES_UNAVAILABLE),
    (Objection.SET_ASIDE, Reason.NODES_UNAVAILABLE),
    (Objection.CORDONED, Reason.NODES_UNAVAILABLE),
    (Objection.NOT_READY, Reason.NODES_UNAVAILABLE),
)


def tally(
    rooms: Rooms, demand: Demand, objections: Ints, closed: Mapping[Why, Mask], barred: Mapping[Why, Mask]
) -> Why:
    """Counts each node once, under the first reason that rules it out. `closed` and `barred` add further reasons.

    `closed` is checked before a lack of room. The reason code comes from the nodes that came closest to fitting.
    """
    objections = (
        np.where(objections == int(Objection.DOWNTIME), int(Objection.NONE), objections) if closed else objections
    )
    by_objection = np.bincount(objections - VACANT).tolist()
    objected = {Objection(each): count for each, count in enumerate(by_objection[2:], start=1) if count}
    counts = {str(objection): count for objection, count in objected.items()}
    code = next((code for objection, code in CLOSEST_FIRST if objection in objected), Reason.NO_MATCHING_NODE)
    left = objections == int(Objection.NONE)
    for why, mask in closed.items():
        counts[why.text] = int(np.count_nonzero(left & mask))
        code, left = why.code if counts[why.text] else code, left & ~mask
    # GPUs come first, so a node without them is reported as short of GPUs, whatever else it lacks.
    for resource, needed, has in sorted(comparisons(rooms, demand), key=lambda row: row[0] != GPU):
        if len(too_little := has[short := left & (has < needed)]):
            needs, most = (Resources.describe(resource, n) for n in (needed, int(too_little.max())))
            counts[f"short of {resource} (needs {needs}, most free {most})"] = len(too_little)
            left, code = left ^ short, Reason.NO_ROOM
    for why, mask in barred.items() if left.any() else ():
        counts[why.text] = int(np.count_nonzero(left & mask))
        code = why.code if counts[why.text] else code
        left &= ~mask
    nodes = sum(by_objection[1:])
    parts = [f"{count} {reason}" for reason, count in sorted(counts.items(), key=lambda row: -row[1]) if count]
    return Why(code, f"0 of {nodes} nodes fit: {', '.join(parts) or 'the Constellation has no nodes'}")
