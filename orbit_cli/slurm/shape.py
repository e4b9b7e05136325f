"""Works out from a job's options which nodes it may use, how many it needs, and what it asks of each."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from orbit_api.client.login import account_name
from orbit_api.model.node import AGENT_LABEL
from orbit_api.primitives import limits
from orbit_api.primitives.errors import quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.rules.constraints import (
    HOSTNAME,
    AffinityTerm,
    Constraints,
    Operator,
    Requirement,
    Toleration,
    with_extended_resources_tolerated,
)
from orbit_api.rules.resources import CPU, DEVICE_MILLI, GPU, MEMORY, STORAGE, Resources
from orbit_api.rules.slurm_notation import FEATURE_PREFIX, PARTITION_PREFIX
from orbit_cli.slurm.arguments import Given, listed
from orbit_cli.slurm.errors import SlurmError, say
from orbit_cli.slurm.job_options import count, hosts, node_range, value
from orbit_cli.slurm.nodes import DEFAULT_PARTITION, SlurmNode, gpu_type, partitions_of
from orbit_cli.slurm.values import parse_mib

_Terms = list[tuple[Requirement, ...]]  # A node must meet all the requirements of at least one term.
_NOT_AVAILABLE = "Requested node configuration is not available"
_ORDINARY_UIDS = range(1000, 60001)


class Unfit(SlurmError):
    """This cluster cannot take the job. Another may."""


class Gpus(NamedTuple):
    """The GPUs that the options ask for. `others` holds the other generic resources of each node."""

    per_node: int | None
    in_all: int
    per_task: int
    kind: str
    others: dict[str, int]

    @classmethod
    def of(cls, given: Given) -> "Gpus":
        counts, kind, others = dict[str, int](), "", {}
        named = [
            ("gpus-per-node", each.removeprefix("gres:").removeprefix("gres/")) for each in listed(given.get("gres"))
        ]
        named += [(name, f"gpu:{given[name]}") for name in ("gpus-per-node", "gpus", "gpus-per-task") if name in given]
        for option, text in (each for each in named if each[1].lower() != "none"):
            found = re.fullmatch(r"([\w./-]+)(?::(?![0-9]+$)([\w. -]+))?(?::([0-9]{1,6}))?", text)
            if not found or (found[2] and (found[1] != "gpu" or kind not in ("", found[2]))):
                raise SlurmError(f"Invalid generic resource (gres) specification: {quoted(text)}")
            if found[1] == "gpu":
                counts[option], kind = int(found[3] or 1), found[2] or kind
            else:
                others[found[1]] = int(found[3] or 1)
        if "gres" in given and not listed(given["gres"].lower().replace("none", "")):
            counts.setdefault("gpus-per-node", 0)
        return cls(counts.get("gpus-per-node"), counts.get("gpus", 0), counts.get("gpus-per-task", 0), kind, others)


class Shape(NamedTuple):
    """`tasks` is 0 unless the options say how many there are. `requests` are per node."""

    nodes: int
    tasks: int
    requests: Resources
    constraints: Constraints


def shape_of(given: Given, nodes: Sequence[SlurmNode], user: str, *, is_verified: bool, program: str) -> Shape:
    """Fits the job on as few nodes as possible. Raises Unfit."""
    gpus, usable = Gpus.of(given), _running_as(nodes, user, is_verified=is_verified)
    for name in (each for each in gpus.others if not any(each in node.node.allocatable for node in nodes)):
        raise Unfit(f"Invalid generic resource (gres) specification: no node has {quoted(name)}")
    constraints = _constraints(given, gpus, nodes)
    allowed = [
        e.node for e in usable if not constraints.objection(e.node.all_labels, e.node.lasting_taints, e.node.gpu_model)
    ]
    sizes, (least, most) = Counter(each.allocatable for each in allowed), _node_counts(given, gpus, program)
    for number in range(least, max(min(most, len(allowed)), least) + 1):
        tasks = _tasks(given, gpus, number)
        requests = _requests(given, gpus, number, tasks, min((each.get(MEMORY, 0) for each in sizes), default=0))
        holding = sum(alike for size, alike in sizes.items() if all(size.get(k, 0) >= n for k, n in requests.items()))
        if holding >= number and tasks <= number * (count(given, "ntasks-per-node") or tasks):
            return Shape(number, tasks, requests, constraints)
    what = f"{number} nodes with {requests} each" if number > 1 else f"a node with {requests}"
    raise Unfit(
        f"{_NOT_AVAILABLE}: it needs {what}, and {holding} of the {len(allowed)} that it may use could hold that"
    )


def _running_as(nodes: Sequence[SlurmNode], user: str, *, is_verified: bool) -> list[SlurmNode]:
    """The nodes that can run work as `user`. An agent with --user-accounts runs no work under a system account."""
    is_ordinary = user != "root" and (user != account_name() or os.getuid() in _ORDINARY_UIDS or os.getuid() > 65535)
    if usable := [each for each in nodes if each.node.runs_as(user, is_verified and is_ordinary)]:
        return usable
    advice = "start an agent as root with --user-accounts, or one under that account or with --user for it"
    raise Unfit(f"no node can run work as {user}{' (a system account)' * (not is_ordinary)}; {advice}")


def _node_counts(given: Given, gpus: Gpus, program: str) -> tuple[int, int]:
    (least, most), tasks, named = node_range(given), count(given, "ntasks"), len(hosts(given, "nodelist"))
    if named and least > named:
        raise SlurmError("Orbit cannot honour a --nodelist with fewer nodes than --nodes")
    least = least or min(named, tasks or named) or 1
    most = most or named or tasks or gpus.in_all or 1
    if tasks and least > tasks:
        say(f"{program}: Warning: can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}")
    return min(least, tasks or least), min(most, tasks or most)


def _tasks(given: Given, gpus: Gpus, nodes: int) -> int:
    all_gpus = gpus.in_all or (gpus.per_node or 0) * nodes
    by_gpus = count(given, "ntasks-per-gpu") * all_gpus or (gpus.per_task and all_gpus // gpus.per_task)
    return count(given, "ntasks") or count(given, "ntasks-per-node") * nodes or by_gpus


def _requests(given: Given, gpus: Gpus, nodes: int, tasks: int, least_memory: int) -> Resources:
    """The request for each node, which is what the node with the most tasks needs."""
    here, per_gpu = -(-(tasks or nodes) // nodes), count(given, "ntasks-per-gpu")
    devices = gpus.per_node or -(-gpus.in_all // nodes) or gpus.per_task * here or (per_gpu and -(-here // per_gpu))
    for_tasks = (1 if "overcommit" in given else here) * (count(given, "cpus-per-task") or 1)
    cpus = max(for_tasks, devices * count(given, "cpus-per-gpu"), count(given, "mincpus"))
    mem, per_cpu, for_each_gpu, tmp = (value(given, e, parse_mib) for e in ("mem", "mem-per-cpu", "mem-per-gpu", "tmp"))
    memory = least_memory if mem == 0 else (mem or (per_cpu or 0) * cpus or (for_each_gpu or 0) * devices) * limits.MIB
    amounts = {CPU: cpus * 1000, MEMORY: memory, GPU: devices * DEVICE_MILLI, STORAGE: (tmp or 0) * limits.MIB}
    return Resources({name: amount for name, amount in (amounts | gpus.others).items() if amount})


def _constraints(given: Given, gpus: Gpus, nodes: Sequence[SlurmNode]) -> Constraints:
    """The job's node constraints. It tolerates any taint whose key is the label of a partition that it asks for."""
    partitions, known = listed(given.get("partition")), partitions_of(nodes)
    for name in (each for each in partitions if each not in known):
        raise Unfit(f"Invalid partition name specified: there is no partition {quoted(name)}, only {', '.join(known)}")
    labels = [PARTITION_PREFIX + each for each in partitions]
    in_one: _Terms = [] if DEFAULT_PARTITION in partitions else [(Requirement(e, Operator.EXISTS),) for e in labels]
    by_name = []
    for option, operator in (("nodelist", Operator.IN), ("exclude", Operator.NOT_IN)):
        if unknown := set(names := hosts(given, option)) - {each.name for each in nodes}:
            raise Unfit(f"Invalid node name specified: there is no node {quoted(min(unknown))}")
        by_name += [Requirement(HOSTNAME, operator, tuple(names))] if names else []
    terms = _both(_both(in_one or [()], _features(given.get("constraint", ""), nodes)), [tuple(by_name)])
    constraints = Constraints(
        node_selector=Labels({AGENT_LABEL: "true"}),
        node_affinity=tuple(map(AffinityTerm, terms)) if all(terms) else (),
        tolerations=tuple(Toleration(each, Operator.EXISTS) for each in labels),
        gpu_models=_models(gpus.kind, nodes) if gpus.kind else (),
    )
    has_gpus = gpus.per_node or gpus.in_all or gpus.per_task or "ntasks-per-gpu" in given
    return with_extended_resources_tolerated(constraints, [*[GPU] * bool(has_gpus), *gpus.others])


def _models(kind: str, nodes: Sequence[SlurmNode]) -> tuple[str, ...]:
    """The GPU models that match a type: a model's whole name or, as in a100, some of its words."""
    models, words = sorted({each.node.gpu_model for each in nodes}), re.escape(gpu_type(kind))
    found = [each for each in models if gpu_type(each) == gpu_type(kind)]
    if found := found or [each for each in models if re.search(rf"(^|[_-]){words}($|[_-])", gpu_type(each))]:
        return tuple(found)
    raise Unfit(f"{_NOT_AVAILABLE}: no node has GPUs of the type {quoted(kind)}")


def _features(text: str, nodes: Sequence[SlurmNode]) -> _Terms:
    """Parses --constraint, with parentheses. As in Slurm, & and | are read from left to right."""
    if re.search(r"[\[\]*]", text):
        raise SlurmError("Orbit cannot honour a --constraint with brackets or counts")
    outer: list[tuple[_Terms, str]] = []
    terms, operator = [tuple[Requirement, ...]()], "&"
    for word in re.findall(r"[&|,()]|[^&|,()\s]+", text):
        if word == "(" and operator and len(outer) < limits.NESTING:
            outer.append((terms, operator))
            terms, operator = [()], "&"
        elif word == ")" and outer and not operator:
            terms = _joined(*outer.pop(), terms)
        elif word in "&|," and not operator:
            operator = word
        elif word not in "&|,()" and operator:
            terms, operator = _joined(terms, operator, _feature(word, nodes)), ""
        else:
            raise SlurmError(f"Invalid feature specification: {quoted(text)}")
    if outer or (operator and text.strip()):
        raise SlurmError(f"Invalid feature specification: {quoted(text)}")
    return terms


def _feature(word: str, nodes: Sequence[SlurmNode]) -> _Terms:
    """Matches the label feature.slurm/WORD, or else any node label, given as KEY or KEY=VALUE."""
    key, equals, wanted = word.partition("=")
    own = Requirement(key, values=(wanted,)) if equals else Requirement(key, Operator.EXISTS)
    for each in (Requirement(FEATURE_PREFIX + word, Operator.EXISTS), own):
        if any(each.met_by(node.node.all_labels) for node in nodes):
            return [(each,)]
    raise Unfit(f"Invalid feature specification: no node has the label {FEATURE_PREFIX}{word[:100]}")


def _joined(left: _Terms, operator: str, right: _Terms) -> _Terms:
    return left + right if operator == "|" else _both(left, right)


def _both(left: _Terms, right: _Terms) -> _Terms:
    if len(left) * len(right) > limits.RULES:
        raise SlurmError(f"--partition and --constraint give more than {limits.RULES} alternatives, which is the limit")
    return [one + other for one, other in itertools.product(left, right)]
