"""Resolves, at admission, the needs of a Module that depend on the current nodes: an account, or whole nodes."""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace

from constellation.core.ledger.records import Author
from constellation.core.ledger.state import State
from constellation.core.ledger.templates import Template
from orbit_api.model.mission import Module
from orbit_api.model.node import Node
from orbit_api.model.proposals import Cause, refused
from orbit_api.primitives import limits
from orbit_api.rules.constraints import HOSTNAME, AffinityTerm, Requirement
from orbit_api.rules.resources import CPU, GPU, Resources

_ANY = -1  # In place of a number of GPUs.


def for_these_nodes(
    state: State, template: Template, modules: tuple[Module, ...], growing: Collection[Module], author: Author
) -> tuple[Module, ...]:
    """Resolves the needs of the `growing` Modules, or raises Refused. Other Modules keep their earlier results."""
    inherits = bool(template.job and template.job.environment)
    settled = []
    for module in modules:
        if module in growing:
            module = _with_account(state, module, author) if module.account else module
            module = _on_whole_nodes(state, module) if module.exclusive else module
        settled.append(
            module if module.inherits_environment == inherits else replace(module, inherits_environment=inherits)
        )
    return tuple(settled)


def _with_account(state: State, module: Module, author: Author) -> Module:
    """Checks that a node can run the Module's account, and records whether the account is verified.

    An operator may name any account. Root is never verified, because no agent with --user-accounts runs work as root.
    """
    is_verified = module.account != "root" and (not author.is_team or author.verified == module.account)
    if not any(node.runs_as(module.account, is_verified) for node in state.nodes.values()):
        advice = "start an agent as root with --user-accounts, or one under that account or with --user for it"
        raise refused(Cause.NEVER_FITS, f"no node can run work as {module.account}; {advice}")
    return replace(module, account_verified=is_verified)


def _on_whole_nodes(state: State, module: Module) -> Module:
    """Makes an exclusive Module request all CPUs of the commonest node size that fits it, and use only those nodes.

    If the Module requests no GPUs, nodes without GPUs are preferred. If it requests any, it gets all of a node's GPUs.
    """
    requests, kinds = module.envelope.requests, defaultdict[tuple[int, int], list[str]](list)
    for node in state.nodes.values():
        if _could_hold(node, module) and (size := _size_of(state, node))[0] >= max(requests.get(CPU, 0), 1):
            kinds[size if requests.get(GPU) else (size[0], _ANY)].append(node.name)
            if not size[1]:
                kinds[size].append(node.name)
    needed = module.replicas if module.distributed else 1
    if not (enough := {size: names for size, names in kinds.items() if len(names) >= needed}):
        what = f"no {needed} nodes of one size" if needed > 1 else "no node"
        raise refused(Cause.NEVER_FITS, f"{what} could hold Module {module.name}, which is exclusive")
    cpu, gpu = max(enough, key=lambda size: (size[1] != _ANY, len(enough[size]), -size[0]))
    whole = {CPU: cpu} | ({GPU: gpu} if requests.get(GPU) else {})
    hosts = Requirement(HOSTNAME, values=tuple(enough[cpu, gpu][: limits.LABEL_VALUES]))
    return replace(
        module,
        exclusive=False,
        requests=Resources(module.requests | whole),
        limits=Resources(module.limits | {name: whole[name] for name in whole if name in module.envelope.limits}),
        node_affinity=(AffinityTerm((hosts,)),),
    )


def _could_hold(node: Node, module: Module) -> bool:
    if module.objection(node.all_labels, node.lasting_taints, node.gpu_model):
        return False
    is_allowed = not module.account or node.runs_as(*module.needs_account)
    return is_allowed and all(node.allocatable.get(name, 0) >= n for name, n in module.envelope.requests.items())


def _size_of(state: State, node: Node) -> tuple[int, int]:
    """Returns the node's CPU and GPUs, minus the requests of per-node capsules, which never leave."""
    staying = [each.requests for each in state.capsules_on(node.name).values() if state.module_of(each).per_node]
    cpu, gpu = (node.allocatable.get(name, 0) - sum(each.get(name, 0) for each in staying) for name in (CPU, GPU))
    return cpu, gpu // 1000 * 1000
