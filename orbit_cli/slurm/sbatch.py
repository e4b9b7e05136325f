"""`sbatch`."""

import codecs
import os
import re
import shlex
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path

from orbit_api.model.job_options import PrivateEnvironment, Streams, pack_variables
from orbit_api.model.jobs import JobFilter, JobRecord, JobState
from orbit_api.model.payload import Payload
from orbit_api.model.proposals import Proposal
from orbit_api.net.backoff import Backoff
from orbit_api.primitives import limits
from orbit_api.primitives.errors import Overloaded, Unreachable
from orbit_cli.slurm.arguments import Given, Options
from orbit_cli.slurm.clusters import Cluster, Clusters
from orbit_cli.slurm.errors import BAD_OPTION, SlurmError, say
from orbit_cli.slurm.job_options import OF_ALL, REFUSED, exported, merged, open_mode, own_limits, own_umask
from orbit_cli.slurm.job_view import exit_of
from orbit_cli.slurm.request import mission_for
from orbit_cli.slurm.sending import Choice, choices, send, starts_now
from orbit_cli.slurm.shape import Unfit
from orbit_cli.slurm.values import spell_moment

_OPTIONS = Options(
    "sbatch",
    f"""{OF_ALL} a:array= e:error= export= ignore-pbs i:input= kill-on-invalid-dep= no-requeue open-mode= o:output=
    parsable propagate? requeue test-only W:wait wait-all-nodes= wrap=""",
    f"{REFUSED} batch= export-file=",
    code=BAD_OPTION,
    usage="[SCRIPT [ARGUMENT...]]",
)
_VARIABLES = """
    ACCOUNT ARRAY_INX>array BATCH CLUSTERS CONSTRAINT CONTAINER CORE_SPEC CPUS_PER_GPU DELAY_BOOT DISTRIBUTION ERROR
    EXCLUSIVE EXPORT GPU_BIND GPU_FREQ GPUS GPUS_PER_NODE GPUS_PER_TASK GRES GRES_FLAGS HINT IGNORE_PBS INPUT JOB_NAME
    MEM_PER_CPU MEM_PER_GPU MEM_PER_NODE>mem NETWORK NO_KILL NO_REQUEUE OPEN_MODE OUTPUT OVERCOMMIT PARTITION POWER
    PROFILE QOS REQUEUE RESERVATION SIGNAL SPREAD_JOB THREAD_SPEC THREADS_PER_CORE TIMELIMIT>time WAIT WCKEY
"""
_MOST_SCRIPT_BYTES = limits.OBJECT_BYTES // 2  # The rest of the size limit is for the job's environment.


def sbatch(words: list[str]) -> int:
    typed, rest = _OPTIONS.read(words)
    source, script = _script_for(typed, rest)
    variables = _OPTIONS.from_variables("SBATCH_", _VARIABLES)
    variables |= {"exclusive": ""} if variables.get("exclusive", "").lower() in ("1", "yes", "true") else {}
    given = merged({"job-name": Path(source).name}, _directives(script, source, typed | variables), variables, typed)
    output = given.get("output") or ("slurm-%A_%a.out" if "array" in given else "slurm-%j.out")
    paths = (
        os.devnull if each.lower() == "none" else each
        for each in (given.get("input", ""), output, given.get("error", ""))
    )
    payload = Payload(
        command=(str(Path(source).absolute()) if rest else source, *rest[1:]),
        script=script,
        streams=Streams(**dict(zip(("input", "output", "error"), paths, strict=True)), append=open_mode(given)),
        umask=own_umask(),
    )
    passed = exported(given.get("export", ""), is_new_job=True) | own_limits(given)
    environment = PrivateEnvironment(data=pack_variables(passed))
    clusters = Clusters(given.get("clusters"))
    try:
        among = choices(clusters, lambda each: mission_for(each, given, payload, "sbatch", environment))
        if "test-only" in given:
            return _tell_start(among[0])
        cluster, job = send(among)
    except Unfit as error:
        raise SlurmError(f"Batch job submission failed: {error}") from None
    if "parsable" in given:
        print(f"{job.job.id}{f';{cluster.name}' * clusters.are_named}", flush=True)
    elif "quiet" not in given:
        print(f"Submitted batch job {job.job.id}{f' on cluster {cluster.name}' * clusters.are_named}", flush=True)
    return _await_end(cluster, job) if "wait" in given else 0


def _script_for(typed: Given, rest: list[str]) -> tuple[str, bytes]:
    """Returns the script's path, or else a default job name, and the script."""
    if "wrap" in typed:
        if rest:
            raise SlurmError("Script arguments not permitted with --wrap option")
        return "wrap", b"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n%s\n" % os.fsencode(typed["wrap"])
    source = rest[0] if rest else "sbatch"
    if rest and "/" not in source and not Path(source).exists():
        source = shutil.which(source, os.R_OK) or source
    try:
        with Path(source).open("rb") if rest else sys.stdin.buffer as file:
            script = file.read(_MOST_SCRIPT_BYTES + 1)
    except OSError as error:
        raise SlurmError(f"Unable to open file {source}: {error.strerror}") from None
    for is_faulty, fault in (
        (not script, "Batch script is empty!"),
        (len(script) > _MOST_SCRIPT_BYTES, f"{source} is larger than the limit of {_MOST_SCRIPT_BYTES:,} bytes"),
        (script.startswith(codecs.BOM_UTF8), f"{source} starts with a byte order mark; save it as UTF-8 without one"),
        (
            not script.startswith(b"#!"),
            f"This does not look like a batch script. The first line of {source} must start with #!, as in #!/bin/sh",
        ),
        (
            b"\0" in script,
            f"The Slurm controller does not allow scripts that contain a NULL character, as {source} does",
        ),
        (
            b"\r\n" in script or b"\r" in script.partition(b"\n")[0],
            f"Batch script contains DOS line breaks (\\r\\n) instead of UNIX line breaks (\\n): {source}",
        ),
    ):
        if is_faulty:
            raise SlurmError(fault)
    return source, script


def _directives(script: bytes, source: str, others: Given) -> Given:
    """The options in the #SBATCH lines before the first command."""
    given, words, has_pbs = Given(), list[str](), False
    for number, line in enumerate(os.fsdecode(script).split("\n") if "wrap" not in others else (), start=1):
        if line.strip() and not line.lstrip().startswith("#"):
            break
        has_pbs |= line.startswith("#PBS")
        if found := re.match("#SBATCH|#SLURM(?=\\s)", line):
            try:
                options, words = _OPTIONS.read(_words_in(line[found.end() :]))
                given = merged(given, options)
            except SlurmError as error:
                fault = error.words.partition("\n")[0] or f"sbatch: error: {error}"
                raise SlurmError(f"{fault} ({source}, line {number})", error.code, bare=True) from None
            if words[:1] in (["hetjob"], ["packjob"]):
                raise SlurmError(f"Orbit cannot honour hetjob ({source}, line {number})")
            if words:
                raise SlurmError(
                    f"Invalid directive found in batch script: {words[0]} ({source}, line {number})", BAD_OPTION
                )
    if has_pbs and not given and "ignore-pbs" not in others:
        raise SlurmError(f"Orbit cannot honour the #PBS lines of {source}; write #SBATCH lines, or give --ignore-pbs")
    return given


def _words_in(line: str) -> list[str]:
    """Quotes and backslashes are as in a shell, and # starts a comment even within a word."""
    try:
        return shlex.split(line, comments=True)
    except ValueError:
        raise SlurmError("a quote is not closed", BAD_OPTION) from None


def _tell_start(choice: Choice) -> int:
    if refusal := choice.cluster.client.apply([Proposal(choice.mission)], dry_run=True)[0].refusal:
        raise Unfit(refusal.message)
    mission = choice.mission
    is_now = not (mission.held or (mission.job and mission.job.defers)) and starts_now(choice)
    say(f"sbatch: Job 0 to start at {spell_moment(time.time() * is_now)} on cluster {choice.cluster.name}")
    return 0


def _await_end(cluster: Cluster, job: JobRecord) -> int:
    """Waits for the job, and returns its tasks' highest exit code. A task that failed with no code counts as 1."""
    backoff = Backoff(0.05, 2.0, factor=1.5)
    while True:
        with suppress(Unreachable, Overloaded):
            if not cluster.client.jobs.find(JobFilter(ids=(job.job.id,), only_unended=True)):
                rows = cluster.client.jobs.find(JobFilter(ids=(job.job.id,), from_history=True))
                if all(each.has_ended for each in rows):
                    return max((exit_of(e)[0] or int(e.state is not JobState.SUCCEEDED) for e in rows), default=1)
        time.sleep(backoff.next_s())
