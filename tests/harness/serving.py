"""A service in a PretendCluster, and short ways to see how it stands."""

from collections import Counter

from constellation.core.changes.readiness import is_ready
from constellation.core.queries.services import rollout_statuses
from orbit_api import Execution, Portion, Rollout
from orbit_api.model.keys import MissionKey
from tests.harness.making import work
from tests.harness.pretend import PretendCluster

WEB = MissionKey("default", "web")


def web(version, replicas=8, surge="0", unavailable="25%", cpu=1, min_ready_s=0, in_place=False, **fields):
    budgets = {"max_surge": Portion(surge), "max_unavailable": Portion(unavailable)}
    rollout = Rollout(**budgets, min_ready_s=min_ready_s, progress_deadline_s=60, in_place=in_place)
    return work("web", version, cpu=cpu, replicas=replicas, rollout=rollout, **fields)


def versions(cluster):
    return Counter(cluster.state.module_of(each).payloads[0].command[0] for each in cluster.capsules("web"))


def never_ready(version):
    return lambda order: {"execution": Execution(ready=order.module.payloads[0].command[0] != version)}


def progress(cluster):
    return next(rollout_statuses(cluster, cluster.state.missions[WEB])).waiting_for


def serving(*specs, **settings):
    cluster = PretendCluster(**settings)
    cluster.put_all(*specs)
    cluster.run_for(1)
    return cluster


def ready(cluster, name="web"):
    return sum(is_ready(cluster.state, each) for each in cluster.capsules(name))


def readiness_seen(cluster):
    """A list that gets the number of ready replicas after each commit."""
    counts = []
    cluster.ledger.follow(lambda _: counts.append(ready(cluster)))
    return counts
