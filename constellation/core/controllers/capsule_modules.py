"""The Module that an agent is given for one capsule: with its ports, its task of an array, or its rank."""

from dataclasses import replace

from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from orbit_api.model.mission import Module, Restart
from orbit_api.model.ports import with_ports
from orbit_api.primitives.address import is_loopback
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import bounded_cache


def module_to_run(state: State, capsule: StoredCapsule, module: Module) -> Module:
    if capsule.earlier_restarts and module.max_restarts:
        module = replace(module, max_restarts=max(module.max_restarts - capsule.earlier_restarts, 0))
    if capsule.ports:
        numbers = {port.name: number for port, number in zip(module.ports, capsule.ports, strict=False)}
        init_payloads, payloads = (
            tuple(with_ports(each, module, numbers) for each in group)
            for group in (module.init_payloads, module.payloads)
        )
        module = replace(module, init_payloads=init_payloads, payloads=payloads)
    if module.array_values:
        (payload,), value = module.payloads, module.array_values[int(capsule.slot)]
        payload = replace(payload, args=(*payload.args, value))
        return replace(module, array="", array_values=(), payloads=(payload,))
    if module.array:
        return _without_array(module)
    if module.distributed:
        variables = _rank_variables(state, capsule, module)
        init_payloads, payloads = (
            tuple(replace(each, env=Labels(each.env | variables)) for each in group)
            for group in (module.init_payloads, module.payloads)
        )
        # A rank that failed is not restarted by itself: the ledger restarts them all.
        return replace(module, init_payloads=init_payloads, payloads=payloads, restart=Restart.NEVER, max_restarts=None)
    return module


@bounded_cache(256)
def _without_array(module: Module) -> Module:
    return replace(module, array="")


def _rank_variables(state: State, capsule: StoredCapsule, module: Module) -> dict[str, str]:
    """Those that `torch.distributed` reads. Each rank sees only its own GPUs, so its local rank is 0."""
    first = state.capsule(capsule.key._replace(slot="0")) or capsule
    master, own = state.nodes[first.node], state.nodes[capsule.node]
    # An agent on the Constellation's own machine knows itself by a loopback address, which is no use from another.
    is_reachable = master.address and (not _is_local(master.address) or _is_local(own.address))
    return {
        "RANK": capsule.slot,
        "LOCAL_RANK": "0",
        "WORLD_SIZE": str(module.replicas),
        "MASTER_ADDR": master.address if is_reachable else master.name,
        "MASTER_PORT": str(capsule.port),
    }


def _is_local(host: str) -> bool:
    return is_loopback(f"[{host}]:0" if ":" in host else f"{host}:0")
