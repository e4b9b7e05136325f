"""Says in one line why work fits nowhere."""

from collections.abc import Mapping

import numpy as np

from constellation.core.scheduler.eligibility import VACANT
from constellation.core.scheduler.node_table import Ints, Mask
from constellation.core.scheduler.rooms import Rooms
from orbit_api.rules.constraints import Objection
from orbit_api.rules.fit import Demand, comparisons
from orbit_api.rules.resources import GPU, Resources


def tally(rooms: Rooms, demand: Demand, objections: Ints, barred: Mapping[str, Mask]) -> str:
    """Counts each node once, under the first thing that rules it out. `barred` gives further such things."""
    by_objection = np.bincount(objections - VACANT).tolist()
    counts = {str(Objection(each)): count for each, count in enumerate(by_objection[2:], start=1) if count}
    left = objections == int(Objection.NONE)
    # GPUs come first: a node that has none is short of those, whatever else it lacks.
    for resource, needed, has in sorted(comparisons(rooms, demand), key=lambda row: row[0] != GPU):
        if len(too_little := has[short := left & (has < needed)]):
            needs, most = (Resources.describe(resource, n) for n in (needed, int(too_little.max())))
            counts[f"short of {resource} (needs {needs}, most free {most})"] = len(too_little)
            left ^= short
    for reason, mask in barred.items() if left.any() else ():
        counts[reason] = int(np.count_nonzero(left & mask))
        left &= ~mask
    nodes = sum(by_objection[1:])
    parts = [f"{count} {reason}" for reason, count in sorted(counts.items(), key=lambda row: -row[1]) if count]
    return f"0 of {nodes} nodes fit: {', '.join(parts) or 'the Constellation has no nodes'}"
