"""`orbit hint`."""

import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from orbit_api.primitives import limits
from orbit_api.primitives.checks import check_text
from orbit_api.primitives.errors import InvalidInput, Unreachable
from orbit_api.rules.resources import Resources
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.display.hints import HintOutput, show_answer, show_answers
from orbit_cli.display.output import note
from orbit_cli.flags import connect, options, spec_files, times
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.client.connections.fleet import FleetClient
    from orbit_api.model.hints import Answer, Question
    from orbit_api.model.keys import MissionKey
    from orbit_api.model.mission import Mission


@as_client
def hint(
    fleet: options.Planes = None,
    file: Annotated[
        list[Path] | None, Option("--file", "-f", metavar="PATH", help="Ask for all of the work in a file.")
    ] = None,
    each: Annotated[bool, Option("--each", help="With --file: answer for each workload apart.")] = False,
    cpu: Annotated[str, Option(help="Each replica's CPU, such as 500m.")] = "",
    memory: Annotated[str, Option(help="Each replica's memory, such as 4Gi.")] = "",
    gpu: Annotated[str, Option(help="Whole devices, or a share of one such as 0.5.")] = "",
    need: Annotated[list[str] | None, Option(metavar="NAME=QUANTITY", help="Any other resource.")] = None,
    limit: Annotated[list[str] | None, Option(metavar="NAME=QUANTITY", help="A limit, for quotas on limits.")] = None,
    replicas: Annotated[int, Option(help="How many replicas.")] = 1,
    gpu_model: Annotated[list[str] | None, Option(metavar="VALUE,...", help="An allowed GPU model.")] = None,
    node_selector: Annotated[
        list[str] | None, Option(metavar="SELECTOR", help="The nodes' labels, written as for --selector.")
    ] = None,
    toleration: Annotated[
        list[str] | None,
        Option("--toleration", "--tolerate", metavar="KEY[=VALUE][:EFFECT]", help="A taint to accept."),
    ] = None,
    team: Annotated[str, Option(help="The team, for its budget and quotas.")] = "",
    selector: options.Selector = None,
    prefer: options.Prefer = None,
    intent: Annotated[str, Option(metavar="ID", help="Have later hints count this work's room as taken.")] = "",
    fallback: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help="The answer, best first, if no plane answers or knows of any cluster."),
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Also say why others were passed over.")] = False,
    ignore_budget: options.IgnoreBudget = False,
    timeout: Annotated[str, Option(help="How long each plane may take.")] = "2s",
    output: Annotated[
        HintOutput, Option("--output", "-o", help="A table, JSON, or only the name or kubectl context.")
    ] = HintOutput.TABLE,
) -> None:
    """Ask the plane where work would fit.

    It exits 3 when there is no room or the plane cannot tell, 4 when the team is over budget, and 5 when
    no plane answers.

    Example: orbit hint --cpu 2 --memory 4Gi --replicas 3 --team ml --explain
    """
    from orbit_api.model.hints import Question

    fallbacks = options.split(fallback)
    for name in fallbacks:
        check_text(name, "--fallback", longest=limits.CONTEXT_LENGTH)
    named = {name: amount for name, amount in (("cpu", cpu), ("memory", memory), ("gpu", gpu)) if amount}
    work: dict[str, Any] = {
        "needs": Resources.parse(options.labels(need, "--need") | named),
        "limits": Resources.parse(options.labels(limit, "--limit")),
        "gpu_models": tuple(options.split(gpu_model)),
        "tolerations": options.tolerations(toleration, "--toleration"),
    }
    work["node_selector"], work["node_affinity"] = options.node_terms(node_selector)
    terms = options.cluster_terms(selector, prefer)
    terms |= {"team": team, "intent_id": intent, "explain": explain, "ignore_budget": ignore_budget}
    if file and (any(work.values()) or replicas != 1):
        raise InvalidInput("the file says what the work needs, so leave out the flags that do", "--file")
    if not file and not work["needs"] and not work["limits"]:
        raise InvalidInput("say what the work needs, with --cpu, --memory, --gpu, --need or --file")
    if each and not file:
        raise InvalidInput("needs --file", "--each")
    missions = _missions_in(file, team) if file else []
    if each:
        questions = [Question.about([m], **terms | {"intent_id": _own_intent(intent, m.key)}) for m in missions]
    else:
        questions = [Question.about(missions, **terms) if file else Question(replicas=replicas, **work, **terms)]

    with connect.fleet(*options.addresses(fleet, "--fleet"), timeout_s=times.seconds(timeout, "--timeout")) as plane:
        answers = list(_ask(plane, questions, fallbacks))
    if each:
        show_answers([mission.key for mission in missions], answers, output)
    else:
        show_answer(answers[0], output)
    if codes := [Exit.OVER_BUDGET if answer.over_budget else Exit.NO_ROOM for answer in answers if not answer.hint]:
        raise typer.Exit(max(codes))


def _missions_in(files: list[Path], team: str) -> list["Mission"]:
    """The files' Missions, with the counts and defaults of the files' Autoscalers and LimitRanges."""
    from orbit_api.client.files.reader import read_sizes
    from orbit_api.model.admission import within_ranges
    from orbit_api.model.mission import Mission
    from orbit_api.model.policy import LimitRange
    from orbit_api.model.proposals import Refused
    from orbit_api.model.scaling import Autoscaler, at_least_replicas

    specs = spec_files.specs_of(read_sizes(*files), team)
    autoscalers: dict[MissionKey, list[Autoscaler]] = {}
    ranges: dict[str, tuple[LimitRange, ...]] = {}
    for spec in specs:
        if isinstance(spec, Autoscaler):
            autoscalers.setdefault(spec.mission_key, []).append(spec)
        elif isinstance(spec, LimitRange):
            ranges[spec.team] = (*ranges.get(spec.team, ()), spec)
    missions = [at_least_replicas(each, autoscalers.get(each.key, ())) for each in specs if isinstance(each, Mission)]
    if not missions:
        raise InvalidInput("holds no work to ask about", source=", ".join(map(str, files)))
    for position, mission in enumerate(missions):
        if own := ranges.get(mission.team):
            with suppress(Refused):  # The cluster's own rules are for the plane to judge.
                missions[position] = replace(mission, modules=tuple(within_ranges(m, own) for m in mission.modules))
    return missions


def _own_intent(intent: str, key: "MissionKey") -> str:
    return intent and f"{intent[: limits.ID_LENGTH - 9]}/{zlib.crc32(str(key).encode()):08x}"


def _ask(plane: "FleetClient", questions: list["Question"], fallbacks: list[str]) -> Iterator["Answer"]:
    """The fallback stands in for a plane that is down, or that has heard of no cluster yet."""
    trouble = ""
    for question in questions:
        try:
            if not trouble and not (answer := plane.hint(question)).knows_no_cluster:
                yield answer
                continue
        except Unreachable as error:
            if not fallbacks:
                raise CommandFailed(f"the fleet plane {error}; --fleet names another", Exit.NO_PLANE) from None
            note(f"warning: the fleet plane {error}; using the fallback")
            trouble = "no plane answered"
        if fallbacks and not trouble:
            note("warning: the fleet plane knows of no cluster yet; using the fallback")
            trouble = "the plane knows of no cluster yet"
        yield _falling_back(fallbacks, trouble) if fallbacks else answer


def _falling_back(names: list[str], why: str) -> "Answer":
    from orbit_api.model.hints import Answer, Hint

    reason = f"the fallback, as {why}"
    first, *rest = (Hint(constellation=name, score=0, reason=reason, address="", age=timedelta()) for name in names)
    return Answer(hint=first, alternatives=tuple(rest))
