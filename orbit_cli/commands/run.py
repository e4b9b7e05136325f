"""`orbit run`."""

import os
from dataclasses import replace
from functools import cache
from typing import Annotated

import typer
from typer import Option

from orbit_api.client.connections.constellation import check_sendable
from orbit_api.client.jobs.definition import job_mission
from orbit_api.client.jobs.launch import Launch
from orbit_api.client.login import login_name
from orbit_api.client.submit.terms import SubmitTerms
from orbit_api.model.mission import Mission
from orbit_api.model.payload import Payload
from orbit_api.primitives.checks import check_inner_path
from orbit_api.primitives.errors import InvalidInput, OrbitError, quoted
from orbit_api.primitives.frozen import Labels
from orbit_api.primitives.limits import CAPSULES_PER_MISSION
from orbit_api.rules.constraints import Operator, Toleration
from orbit_api.rules.resources import CPU, MEMORY, Resources
from orbit_cli.commands import terminal
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.display.output import note, show
from orbit_cli.flags import batch_flags, connect, job_flags, options, secret_flags, spec_files, times
from orbit_cli.flags.profiles import as_sender

# The first word that is not one of Orbit's flags starts the command, with or without `--`.
SETTINGS = {"allow_interspersed_args": False}
_FLAGS: dict[str | int, str] = {
    **{field: f"--{field}" for field in ("image", "memory", "schedule", "movable")},
    "args": "--keep-entrypoint",
    "downloads": "--download",
    "mounts": "--secret-file",
    "stdin": "-i",
    "warning": "--signal",
    "working_dir": "--workdir",
}


@as_sender
def run(
    context: typer.Context,
    command: Annotated[
        list[str] | None, typer.Argument(metavar="-- COMMAND...", help="It is run as it is, with no shell.")
    ] = None,
    image: Annotated[str, Option(help="A container image to run in. With no command, its own is run.")] = "",
    keep_entrypoint: Annotated[
        bool, Option("--keep-entrypoint", help="The command's words are arguments for the image's entrypoint.")
    ] = False,
    upload: options.UploadFolder = None,
    download: Annotated[
        list[str] | None, Option(metavar="PATH", help="A file or folder to bring back when it ends. Repeatable.")
    ] = None,
    interactive: options.Interactive = False,
    tty: options.Tty = False,
    secret: Annotated[
        list[str] | None, Option(metavar="[VARIABLE=]NAME[/KEY]", help="Variables from a Secret. Repeatable.")
    ] = None,
    secret_file: Annotated[
        list[str] | None, Option(metavar="PATH=NAME[/KEY]", help="A file, or a folder of them, from a Secret.")
    ] = None,
    cpu: Annotated[str, Option(help="The CPU to reserve, such as 2 or 500m. [default: 1, or a LimitRange's]")] = "",
    memory: Annotated[str, Option(help="The memory to reserve, such as 4Gi. It is also the limit.")] = "",
    gpu: Annotated[str, Option(help="Whole devices, or a share of one such as 0.5.")] = "",
    gpu_model: Annotated[list[str] | None, Option(help="An allowed GPU model. Repeatable.")] = None,
    cpu_limit: Annotated[str, Option(help="The most CPU that it may use. [default: none]")] = "",
    memory_limit: Annotated[str, Option(help="The memory at which it is killed, if not --memory.")] = "",
    env: Annotated[
        list[str] | None, Option("--env", "-e", metavar="NAME[=VALUE]", help="A variable. NAME alone passes yours on.")
    ] = None,
    workdir: Annotated[str, Option(help="Its directory on the node or in the image. [default: a scratch folder]")] = "",
    time_limit: Annotated[str, Option(help="How long it may run, such as 2h, 1:30:00 or 2-12.")] = "",
    signal: Annotated[
        str, Option(metavar="SIGNAL[@TIME]", help="A warning before its time limit, such as USR1@5m. [default: @60s]")
    ] = "",
    array: Annotated[
        str, Option(metavar="INDEXES[%N]", help="A task for each index, N at a time, such as 0-29%4 or 1,5,10-50:10.")
    ] = "",
    replicas: Annotated[
        int | None, Option(min=1, max=CAPSULES_PER_MISSION, help="The number of ranks, which start and fail together.")
    ] = None,
    retries: Annotated[int, Option(min=0, max=1000, help="How often it, or each task, runs again if it fails.")] = 0,
    requeue_if_lost: Annotated[
        bool, Option("--requeue-if-lost", help="Start it elsewhere if its node falls silent, where it may still run.")
    ] = False,
    after: Annotated[list[str] | None, Option(metavar="NAME", help="Work that must succeed first. Repeatable.")] = None,
    after_any: Annotated[list[str] | None, Option(metavar="NAME", help="Work that must end first, in any way.")] = None,
    after_start: Annotated[list[str] | None, Option(metavar="NAME", help="Work that must start first.")] = None,
    after_failure: Annotated[list[str] | None, Option(metavar="NAME", help="Work that must fail first.")] = None,
    after_each: Annotated[
        list[str] | None, Option(metavar="NAME", help="An array whose task of the same index must succeed first.")
    ] = None,
    after_one: Annotated[bool, Option("--after-one", help="One of the --after flags is enough.")] = False,
    singleton: Annotated[
        bool, Option("--singleton", help="Wait for your earlier jobs with the same --job-name.")
    ] = False,
    begin: Annotated[str, Option(metavar="TIME", help="The earliest start, such as 18:00 or 2h.")] = "",
    hold: Annotated[bool, Option("--hold", help="Hold the job until `orbit release`.")] = False,
    schedule: Annotated[str, Option(metavar="CRON", help="Run it at these times, such as '30 2 * * *'.")] = "",
    time_zone: Annotated[str, Option(help="The schedule's zone, such as Europe/Berlin. [default: UTC]")] = "",
    overlap: Annotated[
        str, Option(help="If an earlier run has not ended: allow (the default), forbid or replace.")
    ] = "",
    starting_deadline: Annotated[
        str, Option(help="How late a run that was missed may start. [default: any time]")
    ] = "",
    label: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A label to find the job by. Repeatable.")
    ] = None,
    detach: Annotated[
        bool, Option("--detach", "-d", help="Print the job's name once it is admitted, and return.")
    ] = False,
    name: Annotated[str, Option(help="The Mission's name. [default: made from the command]")] = "",
    job_name: Annotated[str, Option(help="A name for listings, which may repeat.")] = "",
    comment: Annotated[str, Option(help="A comment for listings.")] = "",
    script: Annotated[bool, Option("--script", help="The command is a local script. Send a copy of it.")] = False,
    export_env: Annotated[
        bool, Option("--export-env", help="Pass all your variables on, as privately as a Secret.")
    ] = False,
    as_me: Annotated[bool, Option("--as-me", help="Run it under your own Unix account, or not at all.")] = False,
    stdout: Annotated[
        str, Option(metavar="FILE", help="A file on the node for its output, such as out-%j or out-%a.")
    ] = "",
    stderr: Annotated[str, Option(metavar="FILE", help="A file on the node for its errors. [default: --stdout]")] = "",
    tasks: Annotated[
        int, Option(min=0, help="Allocate this many tasks. Only rank 0 runs the command, which starts steps.")
    ] = 0,
    exclusive: Annotated[bool, Option("--exclusive", help="Share the job's nodes with no other work.")] = False,
    no_requeue: Annotated[bool, Option("--no-requeue", help="Fail the job if it is preempted or drained.")] = False,
    notify_on: Annotated[
        list[str] | None, Option(metavar="EVENT", help="start, end, fail, requeue or time_limit. Repeatable.")
    ] = None,
    notify_to: Annotated[str, Option(help="Passed on to the Constellation's --notify command.")] = "",
    team: options.Team = "default",
    priority_class: Annotated[str, Option(help="Its PriorityClass.")] = "",
    node_selector: Annotated[
        list[str] | None, Option(metavar="SELECTOR", help="Labels that its node must have.")
    ] = None,
    tolerate: Annotated[list[str] | None, Option(metavar="KEY", help="A taint to tolerate.")] = None,
    selector: options.Selector = None,
    prefer: options.Prefer = None,
    now: Annotated[bool, Option("--now", help="Fail if it cannot start now, and do not wait.")] = False,
    movable: options.Movable = False,
    ignore_budget: options.IgnoreBudget = False,
    forget: Annotated[
        bool, Option("--forget", help="Use --name even if a silent cluster may have that Mission.")
    ] = False,
    fleet: options.Planes = None,
    constellation: options.Constellations = None,
    state_dir: options.StateDir = None,
) -> None:
    """Run a command on a node with room, show its output, and exit with its code.

    Ctrl-C cancels it. It exits 124 at its time limit, 125 when Orbit could not run it or lost some of its
    output, 126 or 127 when it could not be started, and 137 when it was killed for memory.

    Example: orbit run --cpu 2 --gpu 1 --image python:3.12 --upload . --download model -- python train.py
    """
    words = tuple(command or ())
    if not words and not image:
        context.fail("Missing argument '-- COMMAND...'.")
    try:
        if detach and (interactive or tty):
            raise InvalidInput("cannot go with -i or -t; `orbit exec -it` enters it later", "--detach")
        for path in download or ():
            check_inner_path(path, "--download")
        batch_flags.check(context.params)
        detach = detach or bool(schedule)
        requests = options.amounts(None, "", cpu=cpu, memory=memory, gpu=gpu)
        limits = {CPU: options.amount(CPU, cpu_limit, "--cpu-limit")} if cpu_limit else {}
        if memory_limit:
            limits[MEMORY] = options.amount(MEMORY, memory_limit, "--memory-limit")
        payload = Payload(
            requests=requests,
            limits=Resources(limits),
            image=image,
            command=() if keep_entrypoint else words,
            args=words if keep_entrypoint else (),
            env=_variables(env),
            working_dir=workdir,
            stdin=interactive or tty,
            tty=tty,
            env_from=tuple(map(secret_flags.variables_from, secret or ())),
            mounts=tuple(map(secret_flags.files_from, secret_file or ())),
            **job_flags.payload_fields(context.params),
        )
        uploads = [context.with_resource(spec_files.upload_of(upload))] if upload else []
        labels, affinity = options.node_terms(node_selector)
        module = {
            "time_limit_s": times.time_limit_s(time_limit) if time_limit else 0,
            "gpu_models": tuple(options.split(gpu_model)),
            "node_selector": labels,
            "node_affinity": affinity,
            "tolerations": tuple(Toleration(key, Operator.EXISTS) for key in options.split(tolerate)),
            "upload": uploads[0].digest if uploads else "",
            "downloads": tuple(download or ()),
            "attached": not detach,
            "requeue_if_lost": requeue_if_lost,
            **batch_flags.module_fields(context.params),
            **job_flags.module_fields(context.params),
        }
        mission = job_mission(
            payload,
            module,
            name=name,
            retries=retries,
            ranks=replicas or 0,
            team=team,
            priority_class=priority_class,
            **batch_flags.mission_fields(context.params)
            | job_flags.mission_fields(context.params, connect.discovery(context, fleet, constellation)),
        )
        _check(replace(mission, movable=movable))
        terms = SubmitTerms(
            **connect.submit_terms(context, tries_default=True),
            **options.cluster_terms(selector, prefer),
            now=now,
            movable=movable,
            ignore_budget=ignore_budget,
            forget=forget,
            user=login_name(),
            uploads=uploads,
        )
        launch = Launch(mission, terms, cache(note))
        if name:
            launch.check_name_is_free()
        code = terminal.run(launch)
    except OrbitError as error:
        raise CommandFailed(str(error), Exit.NOT_RUN) from None
    if detach and not code:
        show(mission.name)
    raise typer.Exit(code)


def _check(mission: Mission) -> None:
    """Checks the Mission, and names the flag that caused any error."""
    try:
        check_sendable(mission)
    except InvalidInput as error:
        flag = next((_FLAGS[each] for each in error.place if each in _FLAGS), None)
        raise InvalidInput(error.cause, flag) if flag else error from None


def _variables(pairs: list[str] | None) -> Labels:
    variables = {}
    for pair in pairs or ():
        name, equals, value = pair.partition("=")
        if not equals and name not in os.environ:
            raise InvalidInput(f"{quoted(name)} is not set here; write NAME=VALUE", "--env")
        variables[name] = value if equals else os.environ[name]
    return Labels.parse(variables)
