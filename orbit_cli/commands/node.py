"""`orbit node run`."""

import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated

from typer import Option

from orbit_api.primitives import limits
from orbit_api.primitives.address import is_host, is_loopback
from orbit_api.primitives.errors import InvalidInput, OrbitError, quoted
from orbit_cli.display.output import note
from orbit_cli.flags import options, times
from orbit_cli.flags.server_options import Label, certs_in

_CERTS = "certs"  # In the data directory.


def _amounts(text: str) -> object:
    return Option(metavar="NAME=AMOUNT", help=text)


def run_node(
    name: Annotated[str, Option(help="The node's name. [default: the machine's]")] = "",
    constellation: options.Constellation = None,
    token: Annotated[str, Option(help="From `orbit token create --role node`. It is needed only the first time.")] = "",
    certs: options.Certs = None,
    cpu: Annotated[str, Option(help="Its CPUs. [default: measured]")] = "",
    memory: Annotated[str, Option(help="Its memory. [default: measured]")] = "",
    gpu: Annotated[str, Option(help="How many GPUs it has. [default: as NVML finds]")] = "",
    gpu_model: Annotated[str, Option(help="Their model. [default: as NVML finds]")] = "",
    gpu_ids: Annotated[list[str] | None, Option(metavar="ID,...", help="Which GPUs to use, by index or UUID.")] = None,
    capacity: Annotated[list[str] | None, _amounts("Any other resource, or pods.")] = None,
    system_reserved: Annotated[list[str] | None, _amounts("Kept for the machine's other users.")] = None,
    daemon_reserved: Annotated[list[str] | None, _amounts("Kept for the agent and its keepers.")] = None,
    eviction_threshold: Annotated[str, Option(help="Evict work when less memory than this is free.")] = "100Mi",
    label: Label = None,
    taint: Annotated[list[str] | None, Option(metavar="KEY[=VALUE][:EFFECT]", help="A taint. Repeatable.")] = None,
    cgroup_root: Annotated[Path | None, Option(help="A delegated cgroup v2 folder, to enforce limits in.")] = None,
    user: Annotated[
        str, Option(help="Who runs Payloads. [default: for root a uid for each team, or else oneself]")
    ] = "",
    user_accounts: Annotated[
        bool, Option("--user-accounts", help="Run verified users' work under their own Unix accounts.")
    ] = False,
    address: Annotated[
        str,
        Option(metavar="HOST", help="Where other nodes reach it. [default: its own on the way to the Constellation]"),
    ] = "",
    data_dir: Annotated[Path | None, Option(help="For runs and logs. [default: in the user's state directory]")] = None,
    work_dir: Annotated[Path | None, Option(help="For capsules' scratch folders. [default: the temporary one]")] = None,
    log_size: Annotated[str, Option(help="The most output that is kept of each capsule.")] = "1Gi",
    spool_size: Annotated[str, Option(help="The most output to hold for a slow `orbit run`.")] = "1Gi",
    cache_size: Annotated[str, Option(help="The most disk for cached images and uploads.")] = "50Gi",
    images: Annotated[bool, Option("--images", help="Run container images. It needs skopeo and runc.")] = False,
    ignore_images: Annotated[
        bool, Option("--ignore-images", help="Run the command of work that names an image on the machine itself.")
    ] = False,
    insecure_registry: Annotated[
        list[str] | None, Option(metavar="HOST:PORT", help="A registry that may speak plain HTTP. Repeatable.")
    ] = None,
    mount: Annotated[
        list[str] | None, Option(metavar="HOST[:CONTAINER][:ro]", help="A path that every container sees. Repeatable.")
    ] = None,
    cdi_dir: Annotated[
        list[Path] | None, Option(help="Where the GPUs' CDI files are. [default: /etc/cdi, /var/run/cdi]")
    ] = None,
    health_check: Annotated[
        str, Option(metavar="COMMAND", help="While this command fails or hangs, the node takes no new work.")
    ] = "",
    health_check_every: Annotated[str, Option(help="The time between health checks.")] = "1m",
    before_job: Annotated[
        str, Option(metavar="COMMAND", help="A command to run before each job. If it fails, the job is requeued.")
    ] = "",
    after_job: Annotated[str, Option(metavar="COMMAND", help="A command to run after each job.")] = "",
    stop_on_exit: Annotated[
        bool, Option("--stop-on-exit", help="Stop the capsules too, on SIGTERM or Ctrl-C.")
    ] = False,
) -> None:
    """Join this machine to a Constellation, and run the capsules that are placed on it.

    Capsules go on when the agent stops, and it adopts them when it is started again.

    Example: orbit node run --name gpu-1 --constellation head:7401 --token orbit-node-7501-...
    """
    if sys.platform != "linux":
        raise OrbitError("the node agent runs on Linux only")
    import asyncio
    import socket
    from urllib.parse import quote

    from platformdirs import user_state_path

    from constellation.agent.checks import Commands
    from constellation.agent.container_check import check_namespaces, parse_mount, program
    from constellation.agent.drivers.cdi import DEFAULT_CDI_DIRS
    from constellation.agent.gpus import choose_gpus, labels_for, model_of
    from constellation.agent.host import Host, check_team_uids, payload_user
    from constellation.agent.logs import LEAST_LOG_BYTES
    from constellation.agent.serve import Settings, address_towards, measure_machine, serve
    from orbit_api.model.node import Node
    from orbit_api.net.logs import configure_logs
    from orbit_api.primitives.checks import check_name, check_range, check_unique
    from orbit_api.primitives.frozen import Labels
    from orbit_api.rules.resources import DEVICE_MILLI, GPU, MEMORY, PODS, Resources

    addresses, devices = options.one_constellation(constellation), options.split(gpu_ids)
    check_unique(devices, "--gpu-ids")
    if not images and (insecure_registry or mount or cdi_dir):
        raise InvalidInput("--insecure-registry, --mount and --cdi-dir need --images")
    for flag, other, both in (
        ("--ignore-images", "--images", images and ignore_images),
        ("--token", "--certs", token and certs),
    ):
        if both:
            raise InvalidInput(f"cannot go with {other}", flag)
    if user_accounts and os.geteuid():
        raise InvalidInput("needs an agent that is started as root", "--user-accounts")
    work_dir = _checked_work_dir(work_dir)
    configure_logs()
    measured, usual_labels = measure_machine(work_dir)
    name, where = name or socket.gethostname(), min(e.rpartition(":")[2] if is_loopback(e) else e for e in addresses)
    check_name(name, "--name")
    data_dir = data_dir or user_state_path("orbit") / "nodes" / quote(f"{name}@{where}", safe="@:")
    given = options.amounts(capacity, "--capacity", cpu=cpu, memory=memory, gpu=gpu)
    count = given.get(GPU, 0) // DEVICE_MILLI if gpu or GPU in given else None
    gpus = choose_gpus(data_dir, count, devices)
    found = list(filter(None, gpus.values()))
    node = Node(
        name=name,
        capacity=Resources(measured | ({GPU: len(gpus) * DEVICE_MILLI} if gpus else {}) | given),
        system_reserved=options.amounts(system_reserved, "--system-reserved"),
        daemon_reserved=options.amounts(daemon_reserved, "--daemon-reserved"),
        eviction_threshold=Resources({MEMORY: options.amount(MEMORY, eviction_threshold, "--eviction-threshold")}),
        gpu_model=gpu_model or model_of(found),
        labels=Labels(usual_labels | labels_for(found) | options.labels(label, "--label")),
        taints=options.taints(taint, "--taint"),
        address=_checked_host(address) or address_towards(addresses[0]),
    )
    check_range(node.allocatable[PODS], 0, limits.RUNS_PER_NODE // 2, "--capacity", PODS)
    host = Host(
        user=payload_user(user),
        work_dir=str(work_dir),
        log_bytes=options.amount(MEMORY, log_size, "--log-size"),
        cgroup_root=str(cgroup_root.absolute()) if cgroup_root else "",
        gpu_ids=tuple(gpus),
        spool_bytes=options.amount(MEMORY, spool_size, "--spool-size"),
        runc=program("runc") if images else "",
        mounts=list(map(parse_mount, mount or ())),
        cdi_dirs=[str(each.absolute()) for each in cdi_dir or ()] or DEFAULT_CDI_DIRS,
        user_accounts=user_accounts,
        team_uids=not user and os.geteuid() == 0,
        ignores_images=ignore_images,
    )
    if host.team_uids:
        check_team_uids()
    check_range(host.log_bytes, LEAST_LOG_BYTES, 1024 * 1024 * limits.MIB, "--log-size")
    settings = Settings(
        addresses=addresses,
        certs=certs_in(certs or (data_dir / _CERTS if (data_dir / _CERTS / "tls.crt").exists() else None)),
        data_dir=data_dir,
        stop_on_exit=stop_on_exit,
        cache_bytes=options.amount(MEMORY, cache_size, "--cache-size"),
        skopeo=program("skopeo") if images else "",
        insecure_registries=[each.removeprefix("http://").rstrip("/") for each in options.split(insecure_registry)],
        commands=Commands(
            health_check=health_check,
            every_s=times.seconds(health_check_every, "--health-check-every"),
            before_job=before_job,
            after_job=after_job,
        ),
        gpus=list(gpus.values()),
    )
    if images:
        check_namespaces(host)
    if token:
        _enrol(addresses, token, data_dir, node.name)
        _start_again_without_token()
    asyncio.run(serve(node, host, settings))


def _checked_host(text: str) -> str:
    if text and not is_host(text):
        raise InvalidInput(f"{quoted(text)} is not a host name or an IP address; give no port", "--address")
    return text


def _checked_work_dir(given: Path | None) -> Path:
    folder = (given or Path(tempfile.gettempdir())).absolute()
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InvalidInput(f"{folder} is not a folder that exists and can be written to", "--work-dir")
    return folder


def _enrol(addresses: list[str], text: str, data_dir: Path, name: str) -> None:
    """Trades the token for a certificate, unless the node has one. A new token replaces a revoked certificate."""
    from orbit_api.client.connections.enrolment import came_by, enrol, is_from_its_ca
    from orbit_api.net.callers import Role
    from orbit_api.net.tls.authority import make_folder
    from orbit_api.net.tls.tokens import Token

    token, folder = Token.parse(text), data_dir / _CERTS
    if token.role is not Role.NODE:
        raise InvalidInput(f"is for the role {token.role}; give it to `orbit login`", "--token")
    make_folder(data_dir)
    try:
        if not came_by(folder, token):
            enrol(addresses, token, folder, name)
    except OrbitError as error:
        if not is_from_its_ca(folder, token):
            raise
        note(f"warning: the token was not used, and the node keeps its current certificate: {error}")


def _start_again_without_token() -> None:
    """Every account on the machine, and so every job, can read a process's arguments."""
    words = iter(sys.orig_argv)
    kept = [each for each in words if not (each.startswith("--token=") or (each == "--token" and next(words)))]
    sys.stderr.flush()
    os.execve(sys.executable, kept, {name: value for name, value in os.environ.items() if name != "ORBIT_TOKEN"})
