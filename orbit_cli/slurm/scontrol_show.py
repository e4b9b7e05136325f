"""`scontrol show`."""

import os
import time
from collections.abc import Callable, Iterator

from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.proposals import Kind
from orbit_api.primitives import limits
from orbit_api.rules.slurm_notation import host_order, parse_hosts, spell_hosts
from orbit_cli.slurm import job_view as view
from orbit_cli.slurm.arguments import SLURM_VERSION
from orbit_cli.slurm.clusters import Cluster
from orbit_cli.slurm.errors import SlurmError
from orbit_cli.slurm.job_ids import JobId, named_by, spell_id, task_range
from orbit_cli.slurm.nodes import DEFAULT_PARTITION, SlurmNode, nodes_in, partitions_of
from orbit_cli.slurm.values import spell_duration, spell_limit, spell_moment

_Record = list[str]  # A record's lines.
_STREAMS = {"error": "StdErr", "input": "StdIn", "output": "StdOut"}
_NODE_STATES = {
    "drained": "IDLE+DRAIN",
    "draining": "MIXED+DRAIN",
    "down*": "DOWN+NOT_RESPONDING",
    "maint": "IDLE+MAINTENANCE",
}


def show(cluster: Callable[[], Cluster], words: list[str], *, is_oneliner: bool, has_details: bool) -> None:
    entity, _, name = (words[0] if words else "").partition("=")
    name = name or " ".join(words[1:])
    if (kind := _entity(entity.lower())) in ("hostnames", "hostlist", "hostlistsorted"):
        is_blank = not name and bool(words[1:])
        return None if is_blank else _show_hosts(kind, name or os.environ.get("SLURM_JOB_NODELIST", ""))
    if kind == "configuration":
        return _show_config(cluster())
    readers = {"jobs": _jobs, "steps": _steps, "nodes": _nodes, "partitions": _partitions}
    records = list(readers[kind](cluster(), name)) if kind in readers else []
    for record in records:  # Scripts split a record at its spaces, so Orbit's reason is shown only with --details.
        lines = [each for each in record if has_details or not each.startswith("SystemComment=")]
        print(" ".join(lines) if is_oneliner else "\n   ".join(lines) + "\n")
    if not records:
        print("No licenses configured in Slurm." if kind == "licenses" else f"No {kind} in the system")
    return None


def _entity(word: str) -> str:
    """Resolves an entity's name, which may be abbreviated."""
    kinds = (
        "jobs",
        "jobid",
        "nodes",
        "nodename",
        "partitions",
        "partitionname",
        "steps",
        "configuration",
        "reservations",
        "licenses",
    )
    for kind in (*kinds, "hostnames", "hostlist", "hostlistsorted") if word else ():
        if kind.startswith(word):
            return {"jobid": "jobs", "nodename": "nodes", "partitionname": "partitions"}.get(kind, kind)
    raise SlurmError(f"invalid entity:{word} for keyword:show ", bare=True)


def _show_hosts(kind: str, text: str) -> None:
    if not (names := parse_hosts(text)):
        raise SlurmError("host list is empty")
    if kind == "hostnames":
        print(*names, sep="\n")
    else:
        print(spell_hosts(sorted(names, key=host_order) if kind == "hostlistsorted" else names))


def _show_config(cluster: Cluster) -> None:
    """Prints the settings that tools ask about, with values that describe how Orbit behaves."""
    host, _, port = cluster.addresses[0].rpartition(":")
    settings = {
        "AccountingStorageEnforce": "none",
        "AccountingStorageTRES": "cpu,mem,node,billing,gres/gpu",
        "AccountingStorageType": "accounting_storage/slurmdbd",
        "AccountingStoreFlags": "job_comment",
        "ClusterName": cluster.name,
        "DefMemPerNode": "UNLIMITED",
        "DependencyParameters": "kill_invalid_depend",
        "GresTypes": "gpu",
        "JobRequeue": 1,
        "KillWait": "30 sec",
        "MaxArraySize": limits.ARRAY_TASKS,
        "MaxJobCount": limits.MISSIONS,
        "MaxMemPerNode": "UNLIMITED",
        "MinJobAge": "300 sec",
        "MpiDefault": "none",
        "PreemptMode": "REQUEUE",
        "PreemptType": "preempt/qos",
        "PriorityType": "priority/multifactor",
        "SchedulerType": "sched/backfill",
        "SelectType": "select/cons_tres",
        "SelectTypeParameters": "CR_CORE_MEMORY",
        "SlurmctldHost[0]": host,
        "SlurmctldPort": port,
        "SLURM_VERSION": SLURM_VERSION,
        "TaskPlugin": "task/none",
    }
    print(f"Configuration data as of {spell_moment(time.time())}")
    print(*(f"{name:23} = {value}" for name, value in settings.items()), sep="\n")
    print(f"\nSlurmctld(primary) at {host} is UP")


def jobs_named(cluster: Cluster, text: str, fault: str) -> list[JobRecord]:
    """The rows of the job that `text` names. `fault` is the error message if there is no such job."""
    try:
        wanted = JobId.parse(text)
    except ValueError:
        raise SlurmError(fault, bare=True) from None
    if rows := list(named_by(cluster.client.jobs.find(JobFilter(ids=(wanted.id,), from_history=True)), [wanted])):
        return rows
    raise SlurmError(fault, bare=True)


def _jobs(cluster: Cluster, name: str) -> Iterator[_Record]:
    if name:
        return map(_job, jobs_named(cluster, name, "slurm_load_jobs error: Invalid job id specified"))
    return map(_job, cluster.client.jobs.find(JobFilter(since_s=time.time() - 300)))


def _job(job: JobRecord) -> _Record:
    info, request, (uid, gid, group) = job.job, job.request, view.ids_of(job.user)
    array = f" ArrayJobId={info.id} ArrayTaskId={task_range(job)}" * info.is_array
    begin_s, command = request.not_before_s if request else 0.0, request.command if request else ""
    is_eligible = view.reason_of(job) not in ("JobHeldUser", "Dependency")
    lines = [
        f"JobId={job.id}{array}{f' ArrayTaskThrottle={info.at_once}' * bool(info.at_once)} JobName={info.name}",
        f"UserId={job.user}({uid}) GroupId={group}({gid}) MCS_label=N/A",
        f"Priority={view.priority_of(job)} Nice=0 Account={job.team} QOS={view.qos_of(job)}",
        f"JobState={view.state_of(job)} Reason={view.reason_of(job).replace(' ', '_')} "
        f"Dependency={view.dependency_of(job)}",
        f"Requeue={int(not (request and request.no_requeue))} Restarts={job.attempts} "
        f"BatchFlag={int(info.has_script)} Reboot=0 ExitCode={':'.join(map(str, view.exit_of(job)))}",
        f"RunTime={spell_duration(view.elapsed_s(job.started_s, job.ended_s))} "
        f"TimeLimit={spell_limit(info.time_limit_s)} TimeMin=N/A",
        f"SubmitTime={spell_moment(job.submitted_s)} "
        f"EligibleTime={spell_moment(begin_s or job.submitted_s * is_eligible)}",
        f"StartTime={spell_moment(job.started_s or begin_s)} "
        f"EndTime={spell_moment(view.expected_end_s(job))} Deadline=N/A",
        "SuspendTime=None SecsPreSuspend=0",
        f"Partition={view.partition_of(job)}",
        f"ReqNodeList={view.asked(job, 'nodelist', '(null)')} ExcNodeList={view.asked(job, 'exclude', '(null)')}",
        f"NodeList={view.node_list(job)}",
        f"BatchHost={job.nodes[0]}" if job.nodes else "",
        f"NumNodes={view.node_count(job)} NumCPUs={view.cpu_count(job)} NumTasks={view.task_count(job)} "
        f"CPUs/Task={view.cpus_per_task(job)} ReqB:S:C:T=0:0:*:*",
        f"TRES={view.spell_tres(view.tres(job).items())}",
        f"Socks/Node=* NtasksPerN:B:S:C={view.tasks_per_node(job)}:0:*:* CoreSpec=*",
        f"MinCPUsNode={view.least_cpus(job)} MinMemory{'CPU' if view.asked(job, 'mem-per-cpu') else 'Node'}="
        f"{view.least_memory(job)} MinTmpDiskNode=0",
        f"Features={view.asked(job, 'constraint', '(null)')} DelayBoot=00:00:00",
        f"OverSubscribe={'NO' if request and request.exclusive else 'OK'} Contiguous=0 Licenses=(null) Network=(null)",
        f"Command={command if command[:1] == '/' or (command and not info.has_script) else '(null)'}",
        f"WorkDir={info.working_dir}",
        f"Comment={info.comment} " if info.comment else "",
        f"SystemComment={job.reason}" if job.reason else "",
        *(f"{title}={view.stream_path(job, each)}" for each, title in _STREAMS.items() if request and request.streams),
        f"TresPerNode=gres:gpu:{view.node_gpus(job)}" if view.node_gpus(job) else "",
    ]
    return list(filter(None, lines))


def _steps(cluster: Cluster, name: str) -> Iterator[_Record]:
    fault, number = f"Job step {name} not found", name.partition(".")[2]
    for job in jobs_named(cluster, name, fault) if name else cluster.client.jobs.find(JobFilter(only_unended=True)):
        for step in job.steps if job.state is JobState.RUNNING else ():
            if not step.ended_s and number in ("", str(step.number)):
                yield [
                    f"StepId={spell_id(job)}.{step.number} UserId={view.ids_of(job.user)[0]} "
                    f"StartTime={spell_moment(step.started_s)}",
                    f"State=RUNNING Partition={view.partition_of(job)} NodeList={step.nodes}",
                    f"CPUs={step.cpus} Tasks={step.tasks} Name={step.name}",
                ]


def _nodes(cluster: Cluster, name: str) -> Iterator[_Record]:
    nodes = {each.name: each for each in nodes_in(cluster.client.snapshot(Kind.NODE))}
    for missing in (each for each in parse_hosts(name) if each not in nodes):
        raise SlurmError(f"Node {missing} not found", bare=True)
    return (_node(nodes[each]) for each in parse_hosts(name) or nodes)


def _node(node: SlurmNode) -> _Record:
    whole = {"cpu": node.cpus, "mem": f"{node.memory_mib}M", "billing": node.cpus, "gres/gpu": node.gpus}
    used = {"cpu": node.used_cpus, "mem": node.used_mib and f"{node.used_mib}M", "gres/gpu": node.used_gpus}
    return [
        f"NodeName={node.name} CoresPerSocket=1",
        f"CPUAlloc={node.used_cpus} CPUEfctv={node.cpus} CPUTot={node.cpus} CPULoad={node.load}",
        f"AvailableFeatures={node.features}",
        f"ActiveFeatures={node.features}",
        f"Gres={node.gres(node.gpus) if node.gpus else '(null)'}",
        f"NodeAddr={node.node.address or node.name} NodeHostName={node.name} Version={SLURM_VERSION}",
        f"RealMemory={node.memory_mib} AllocMem={node.used_mib} FreeMem={node.free_mib} Sockets={node.cpus} Boards=1",
        f"State={_NODE_STATES.get(node.state, node.state.upper())} ThreadsPerCore=1 TmpDisk=0 Weight=1",
        f"Partitions={','.join(node.partitions)}",
        f"CfgTRES={view.spell_tres(each for each in whole.items() if each[1])}",
        f"AllocTRES={view.spell_tres(each for each in used.items() if each[1])}",
        *[f"Reason={node.reason}"] * bool(node.reason),
    ]


def _partitions(cluster: Cluster, name: str) -> Iterator[_Record]:
    partitions = partitions_of(nodes_in(cluster.client.snapshot(Kind.NODE)))
    if name and name not in partitions:
        raise SlurmError(f"Partition {name} not found", bare=True)
    for own, nodes in (each for each in partitions.items() if name in ("", each[0])):
        cpus, gpus = sum(each.cpus for each in nodes), sum(each.gpus for each in nodes)
        amounts = {
            "cpu": cpus,
            "mem": f"{sum(each.memory_mib for each in nodes)}M",
            "node": len(nodes),
            "billing": cpus,
        }
        yield [
            f"PartitionName={own}",
            "AllowGroups=ALL AllowAccounts=ALL AllowQos=ALL",
            f"AllocNodes=ALL Default={'YES' if own == DEFAULT_PARTITION else 'NO'} QoS=N/A",
            "DefaultTime=NONE DisableRootJobs=NO ExclusiveUser=NO GraceTime=0 Hidden=NO",
            "MaxNodes=UNLIMITED MaxTime=UNLIMITED MinNodes=0 LLN=NO MaxCPUsPerNode=UNLIMITED",
            f"Nodes={spell_hosts(each.name for each in nodes)}",
            "PriorityJobFactor=1 PriorityTier=1 RootOnly=NO ReqResv=NO OverSubscribe=NO",
            f"State=UP TotalCPUs={cpus} TotalNodes={len(nodes)} SelectTypeParameters=NONE",
            "DefMemPerNode=UNLIMITED MaxMemPerNode=UNLIMITED",
            f"TRES={view.spell_tres((amounts | ({'gres/gpu': gpus} if gpus else {})).items())}",
        ]
