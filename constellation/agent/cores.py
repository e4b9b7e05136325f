"""Without cgroups, pins a job to as many cores as it requested, so that its thread pools get the right size."""

import os
from collections import Counter
from collections.abc import Iterable

from orbit_api.model.agents import Order
from orbit_api.rules.resources import CPU


def cores_for(order: Order, others: Iterable[Order]) -> tuple[int, ...]:
    """Picks the cores that the fewest `others` use.

    Returns no cores for a service, or for a job that requests part of a core or all cores, or has a higher limit.
    """
    count, rest = divmod(asked := order.capsule.requests.get(CPU, 0), 1000)
    if not order.module.is_job or rest or not count or order.capsule.limits.get(CPU, 0) > asked:
        return ()
    if count >= len(cores := sorted(os.sched_getaffinity(0))):
        return ()
    # The first core depends on the run's id, so that two agents on one machine do not both fill core 0.
    held, first = Counter(core for each in others for core in each.cores), int(order.run_id, 16) % len(cores)
    return tuple(sorted(sorted(cores[first:] + cores[:first], key=held.__getitem__)[:count]))
