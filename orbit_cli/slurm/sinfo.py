"""`sinfo`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from orbit_api.model.proposals import Kind
from orbit_api.rules.slurm_notation import host_order, parse_hosts, spell_hosts
from orbit_cli.slurm.arguments import SLURM_VERSION, Given, Options, listed
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.columns import Column, Field, Layout, fixed_fields, print_columns
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.nodes import DEFAULT_PARTITION, SHORT_STATES, SlurmNode, nodes_in, partitions_of

_OPTIONS = Options(
    "sinfo",
    """a:all M:clusters= cluster>clusters= d:dead e:exact federation o:format= O:Format= hide i:iterate= R:list-reasons
    local l:long noconvert N:Node n:nodes= h:noheader p:partition= r:responding S:sort= t:states= s:summarize
    T:reservation v:verbose""",
    "json yaml",
)
_FORMATS = {
    (): "%#P %.5a %.10l %.6D %.6t %N",
    ("long",): "%#P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N",
    ("summarize",): "%#P %.5a %.10l %.16F %N",
    ("Node",): "%#N %.6D %.#P %6t",
    ("Node", "long"): "%#N %.6D %.#P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
    ("list-reasons",): "%20E %9u %19H %N",
    ("list-reasons", "long"): "%20E %12U %19H %6t %N",
}
_STATE_WORDS = {
    "alloc": "allocated mixed",
    "allocated": "allocated mixed",
    "mix": "mixed",
    "mixed": "mixed",
    "idle": "idle drained maint",
    "drain": "drained draining",
    "drained": "drained",
    "draining": "draining",
    "drng": "draining",
    "maint": "maint",
    "down": "down*",
    "no_respond": "down*",
}
# No Orbit node is ever in these states.
_OTHER_STATES = "unknown unk future reserved resv completing comp fail cloud reboot planned power_down"
_SUMMED = "N D A F C"  # These fields summarize a whole row, so they never split nodes into separate rows.
_LEAST = "c m e O X z"  # These fields split rows only with --exact.


class _Row(NamedTuple):
    cluster: Cluster
    partition: str
    nodes: Sequence[SlurmNode]


def _of(names: str, title: str, value: Callable[[SlurmNode], object], empty: str = "n/a") -> Field[_Row]:
    """A field that shows the least value and a plus sign if a row's nodes differ, or `empty` if it has no nodes."""

    def shown(row: _Row) -> str:
        values = sorted({str(value(each)) for each in row.nodes}, key=lambda each: (len(each), each))
        return values[0] + "+" * bool(values[1:]) if values else empty

    return Field(names, title, shown, lambda row: (len(text := shown(row).rstrip("+")) * text.isdecimal(), text))


def _counts(row: _Row) -> list[int]:
    """Counts a row's nodes: allocated, idle, other and total."""
    busy = sum(each.state in ("allocated", "mixed", "draining") for each in row.nodes)
    idle = sum(each.state == "idle" for each in row.nodes)
    return [busy, idle, len(row.nodes) - busy - idle, len(row.nodes)]


def _cpus(row: _Row) -> str:
    used, total = sum(each.used_cpus for each in row.nodes), sum(each.cpus for each in row.nodes)
    idle = sum(each.cpus - each.used_cpus for each in row.nodes if each.node.schedulable)
    return f"{used}/{idle}/{total - used - idle}/{total}"


_LAYOUT = Layout(
    "sinfo",
    "node",
    [
        Field("P Partition", "PARTITION", lambda row: row.partition + "*" * (row.partition == DEFAULT_PARTITION)),
        Field("R PartitionName", "PARTITION", lambda row: row.partition),
        Field(
            "N NodeList",
            "NODELIST",
            lambda row: spell_hosts(e.name for e in row.nodes),
            lambda row: [host_order(e.name) for e in row.nodes[:1]],
        ),
        Field("D Nodes", "NODES", lambda row: len(row.nodes), lambda row: len(row.nodes)),
        Field("A NodeAI", "NODES(A/I)", lambda row: "{}/{}".format(*_counts(row))),
        Field("F NodeAIOT", "NODES(A/I/O/T)", lambda row: "{}/{}/{}/{}".format(*_counts(row))),
        Field("C CPUsState", "CPUS(A/I/O/T)", _cpus),
        Field("V Cluster", "CLUSTER", lambda row: row.cluster.name),
        _of("t StateCompact", "STATE", lambda node: SHORT_STATES.get(node.state, node.state)),
        _of("T StateLong StateComplete", "STATE", lambda node: node.state),
        _of("c CPUs", "CPUS", lambda node: node.cpus, "0"),
        _of("X Sockets", "SOCKETS", lambda node: node.cpus),
        _of("z SocketCoreThread", "S:C:T", lambda node: f"{node.cpus}:1:1"),
        _of("m Memory", "MEMORY", lambda node: node.memory_mib, "0"),
        _of("e FreeMem", "FREE_MEM", lambda node: node.free_mib),
        _of("AllocMem", "ALLOCMEM", lambda node: node.used_mib),
        _of("O CPUsLoad", "CPU_LOAD", lambda node: node.load),
        _of("f Features", "AVAIL_FEATURES", lambda node: node.features, "(null)"),
        _of("b features_act", "ACTIVE_FEATURES", lambda node: node.features),
        _of("G Gres", "GRES", lambda node: node.gres(node.gpus) if node.gpus else "(null)", "(null)"),
        _of("GresUsed", "GRES_USED", lambda node: node.gres(node.used_gpus)),
        _of("n NodeHost", "HOSTNAMES", lambda node: node.name),
        _of("o NodeAddr", "NODE_ADDR", lambda node: node.node.address or node.name),
        _of("E Reason", "REASON", lambda node: node.reason or "none", "none"),
        *fixed_fields(
            f"""a,Available:AVAIL:up B,MaxCPUsPerNode:MAX_CPUS_PER_NODE:UNLIMITED d,Disk:TMP_DISK:0 g,Groups:GROUPS:all
            h,OverSubscribe:OVERSUBSCRIBE:NO H,TimeStamp:TIMESTAMP:Unknown I,PriorityJobFactor:PRIO_JOB_FACTOR:1
            l,Time:TIMELIMIT:infinite L,DefaultTime:DEFAULTTIME:n/a M,PreemptMode:PREEMPT_MODE:REQUEUE r,Root:ROOT:no
            p,PriorityTier,Priority:PRIO_TIER:1 s,Size:JOB_SIZE:1-infinite S,AllocNodes:ALLOCNODES:all
            u,User:USER:Unknown U,UserLong:USER:Unknown v,Version:VERSION:{SLURM_VERSION} w,Weight:WEIGHT:1
            Y,Cores:CORES:1 Z,Threads:THREADS:1 Comment:COMMENT:(null) Extra:EXTRA:(null)"""
        ),
    ],
)


def sinfo(words: list[str]) -> int:
    typed, rest = _OPTIONS.read(words, anywhere=True)
    given = _OPTIONS.from_variables("SINFO_", "FORMAT PARTITION SORT") | typed
    if rest:
        raise SlurmError(f"Unrecognized option: {rest[0]}")
    if "reservation" in given:
        print("No reservations in the system")
        return 0
    mode = max((each for each in _FORMATS if given.keys() >= set(each)), key=len)
    columns, clusters = _LAYOUT.columns(given, _FORMATS[mode]), Clusters(given.get("clusters"))
    if "Node" in mode and not given.keys() & {"format", "Format"}:
        columns[1] = columns[1]._replace(suffix="  ")
    for cluster in clusters.listings(given):
        rows = list(_rows(cluster, given, columns))
        _LAYOUT.sort(rows, given.get("sort", "N" if "Node" in given else ""))
        print_columns(columns, rows, has_header="noheader" not in given)
    return clusters.exit_code


def _rows(cluster: Cluster, given: Given, columns: Sequence[Column[_Row]]) -> Iterator[_Row]:
    """Nodes share a row unless a column would show them differently."""
    merged = set(_SUMMED.split()) | (set() if "exact" in given else set(_LEAST.split()))
    apart = [each.field for each in columns if each.field and each.field.names.split()[0] not in merged]
    groups: dict[tuple[object, ...], tuple[str, dict[str, SlurmNode]]] = {}
    names, wanted = listed(given.get("partition")), _wanted(given)
    has_partitions = any(each.title == "PARTITION" for each in apart)
    for partition, nodes in partitions_of(nodes_in(cluster.client.snapshot(Kind.NODE))).items():
        if names and partition not in names:
            continue
        chosen = sorted(filter(wanted, nodes), key=lambda each: each.state == "idle")
        for node in chosen:
            key = (node.name * ("Node" in given), *(each.value(_Row(cluster, partition, [node])) for each in apart))
            groups.setdefault(key, (partition, {}))[1][node.name] = node
        if not chosen and has_partitions and not given.keys() & {"Node", "list-reasons"}:
            groups[partition,] = partition, {}
    for partition, by_name in groups.values():
        yield _Row(cluster, partition, [by_name[each] for each in sorted(by_name, key=host_order)])


def _wanted(given: Given) -> Callable[[SlurmNode], bool]:
    words = listed(given.get("states", "").lower())
    for word in (each for each in words if each not in (*_STATE_WORDS, *_OTHER_STATES.split(), "all")):
        raise SlurmError(f'Bad state string: "{word}"')
    states = {state for each in words for state in _STATE_WORDS.get(each, "").split()}
    names = set(parse_hosts(given.get("nodes", "")))
    return lambda node: (
        (not words or "all" in words or node.state in states)
        and (not names or node.name in names)
        and ("list-reasons" not in given or bool(node.reason))
        and ("responding" if not node.node.ready else "dead") not in given
    )
