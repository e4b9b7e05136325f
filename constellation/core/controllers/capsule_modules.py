"""The Module that an agent is given for one capsule: with its ports, its task of an array, its rank and its files."""

from dataclasses import replace

from constellation.core.ledger.history import job_info
from constellation.core.ledger.records import StoredCapsule
from constellation.core.ledger.state import State
from orbit_api.model.job_options import Streams
from orbit_api.model.mission import Module, Restart
from orbit_api.model.payload import Payload
from orbit_api.model.ports import with_ports
from orbit_api.model.slurm_variables import array_variables, job_variables
from orbit_api.primitives import limits
from orbit_api.primitives.address import is_loopback
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.memory import bounded_cache
from orbit_api.rules.resources import CPU
from orbit_api.rules.slurm_notation import file_name, file_values

_STREAMS = "input", "output", "error"


def module_to_run(state: State, capsule: StoredCapsule, module: Module, constellation: str) -> Module:
    if is_its_own := bool(module.allocation or module.names_files):
        module = _for_its_job(state, capsule, module, constellation)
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
        return replace(module, array="", array_values=(), replicas=1, payloads=(payload,))
    if module.array:
        return _as_one_task(module) if is_its_own else _as_any_task(module)
    if module.distributed:
        variables = {} if module.allocation else _rank_variables(state, capsule, module)
        init_payloads, payloads = (
            tuple(replace(each, env=Labels(each.env | variables)) for each in group)
            for group in (module.init_payloads, module.payloads)
        )
        # A rank that failed is not restarted by itself: the ledger restarts them all.
        return replace(module, init_payloads=init_payloads, payloads=payloads, restart=Restart.NEVER, max_restarts=None)
    return module


def nodes_of(state: State, capsule: StoredCapsule) -> tuple[str, ...]:
    """Returns the nodes of the capsule's allocation, in rank order."""
    if not (module := state.module_of(capsule)).distributed:
        return (capsule.node,)
    ranks = (state.capsule(capsule.key._replace(slot=str(rank))) for rank in range(module.replicas))
    return tuple(each.node for each in ranks if each)


def _for_its_job(state: State, capsule: StoredCapsule, module: Module, constellation: str) -> Module:
    """Returns the Module with its file name patterns expanded and, for an allocation, Slurm's variables set."""
    admitted, is_first = state.missions[capsule.mission_key], not module.distributed or capsule.slot == "0"
    job, task = job_info(admitted), int(capsule.slot) if module.array else None
    values = file_values(job.id, job.id_of(task), task, job.name, module.account or admitted.owner)
    rank = int(capsule.slot) if module.distributed else 0
    values |= {"N": capsule.node.partition(".")[0], "n": rank, "t": rank}
    variables = {}
    if module.allocation:
        nodes, cpu_milli = nodes_of(state, capsule), capsule.requests.get(CPU, 0)
        variables = job_variables(job, task, nodes, cpu_milli, admitted.key.team, constellation)
        variables |= array_variables(job, task, module.indexes) if task is not None else {}
        variables |= {"SLURMD_NODENAME": capsule.node, "SLURM_NODEID": str(rank), "SLURM_JOB_USER": str(values["u"])}
        variables |= {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_GTIDS": "0"}
        variables["SLURM_LAUNCH_NODE_IPADDR"] = _address_of_first(state, capsule)
        variables |= {"SLURM_RESTART_COUNT": str(capsule.attempts)} if capsule.attempts else {}
        module = replace(module, allocation=replace(module.allocation, idle=module.allocation.idle or not is_first))

    # A file that another task or rank also writes is appended to by default, so that their lines are not lost.
    other = values | dict.fromkeys("ajJb" if module.array else "nt", -1)
    ranks_write = module.distributed and not module.allocation

    def own(payload: Payload) -> Payload:
        streams = payload.streams
        if streams:
            paths = {name: file_name(getattr(streams, name), values)[: limits.PATH_LENGTH] for name in _STREAMS}
            written = filter(None, (streams.output, streams.error))
            is_shared = bool(module.array or ranks_write) and any(
                file_name(e, values) == file_name(e, other) for e in written
            )
            streams = Streams(**paths, append=True if is_shared and streams.append is None else streams.append)
        return replace(payload, streams=streams, env=Labels(payload.env | variables))

    return replace(
        module, payloads=tuple(map(own, module.payloads)), init_payloads=tuple(map(own, module.init_payloads))
    )


def _as_one_task(module: Module) -> Module:
    return replace(module, array="", replicas=1)


_as_any_task = bounded_cache(256)(_as_one_task)


def _rank_variables(state: State, capsule: StoredCapsule, module: Module) -> dict[str, str]:
    """Returns the variables that `torch.distributed` reads. Each rank sees only its own GPUs, so LOCAL_RANK is 0."""
    return {
        "RANK": capsule.slot,
        "LOCAL_RANK": "0",
        "WORLD_SIZE": str(module.replicas),
        "MASTER_ADDR": _address_of_first(state, capsule),
        "MASTER_PORT": str(capsule.port),
    }


def _address_of_first(state: State, capsule: StoredCapsule) -> str:
    first = state.capsule(capsule.key._replace(slot="0")) if capsule.port else None
    master, own = state.nodes[(first or capsule).node], state.nodes[capsule.node]
    # An agent on the Constellation's own machine has a loopback address, which other machines cannot use.
    is_reachable = master.address and (not _is_local(master.address) or _is_local(own.address))
    return master.address if is_reachable else master.name


def _is_local(host: str) -> bool:
    return is_loopback(f"[{host}]:0" if ":" in host else f"{host}:0")
