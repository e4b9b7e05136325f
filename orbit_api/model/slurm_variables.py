"""The variables by which Slurm describes an allocation to the programs in it."""

from collections.abc import Sequence

from orbit_api.model.history import JobInfo
from orbit_api.model.job_options import Allocation
from orbit_api.rules.slurm_notation import even_counts, spell_counts, spell_hosts


def whole_cpus(cpu_milli: int) -> int:
    """Rounds down to whole CPUs, but at least one. Slurm has no fractional CPUs, and gives every job a CPU."""
    return max(cpu_milli // 1000, 1)


def job_variables(
    job: JobInfo, task: int | None, nodes: Sequence[str], cpu_milli: int, team: str, constellation: str
) -> dict[str, str]:
    """The SLURM_ variables of a job. `cpu_milli` is per capsule."""
    allocation, cpus = job.allocation or Allocation(), whole_cpus(cpu_milli)
    tasks = allocation.tasks or max(cpus // (allocation.cpus_per_task or 1), 1) * len(nodes)
    values = {
        ("JOB_ID", "JOBID"): job.id_of(task),
        ("JOB_NAME",): job.name,
        ("JOB_ACCOUNT",): team,
        ("CLUSTER_NAME",): constellation,
        ("JOB_NODELIST", "NODELIST"): spell_hosts(nodes),
        ("JOB_NUM_NODES", "NNODES"): len(nodes),
        ("NODE_ALIASES",): "(null)",
        ("CPUS_ON_NODE",): cpus,
        ("JOB_CPUS_PER_NODE",): spell_counts([cpus] * len(nodes)),
        ("TASKS_PER_NODE",): spell_counts(even_counts(tasks, len(nodes))),
        ("NTASKS", "NPROCS"): allocation.tasks,
        ("CPUS_PER_TASK",): allocation.cpus_per_task,
    }
    return {f"SLURM_{name}": str(value) for names, value in values.items() for name in names if value}


def array_variables(job: JobInfo, task: int, indexes: int) -> dict[str, str]:
    """The SLURM_ARRAY_ variables of one task. `indexes` has a bit for each task of the array."""
    lowest, highest, count = (indexes & -indexes).bit_length() - 1, indexes.bit_length() - 1, indexes.bit_count()
    step = (highest - lowest) // max(count - 1, 1) or 1
    is_regular = step == 1 or f"{indexes >> lowest:b}"[::step] == "1" * count
    values = {"JOB_ID": job.id, "TASK_ID": task, "TASK_COUNT": count, "TASK_MIN": lowest, "TASK_MAX": highest}
    return {f"SLURM_ARRAY_{name}": str(n) for name, n in (values | {"TASK_STEP": step if is_regular else 1}).items()}


def step_variables(number: int, nodes: Sequence[str], tasks: Sequence[int]) -> dict[str, str]:
    """The SLURM_ variables of a step. `tasks` has a count for each of the step's nodes."""
    values = {
        ("STEP_ID", "STEPID"): number,
        ("STEP_NODELIST",): spell_hosts(nodes),
        ("STEP_NUM_NODES", "NNODES"): len(nodes),
        ("STEP_NUM_TASKS", "NTASKS", "NPROCS"): sum(tasks),
        ("STEP_TASKS_PER_NODE", "TASKS_PER_NODE"): spell_counts(tasks),
    }
    return {f"SLURM_{name}": str(value) for names, value in values.items() for name in names}
