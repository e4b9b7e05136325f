"""`orbit hint`."""

from datetime import timedelta
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

from orbit_api.checks import check_name
from orbit_api.errors import InvalidInput, Unreachable
from orbit_api.rules.resources import Resources
from orbit_cli.commands.exits import CommandFailed, Exit
from orbit_cli.display.output import note, show, show_json, show_table
from orbit_cli.flags import connect, options
from orbit_cli.flags.profiles import as_client

if TYPE_CHECKING:
    from orbit_api.model.hints import Answer, Hint, Question


class HintOutput(StrEnum):
    TABLE = "table"
    JSON = "json"
    NAME = "name"


@as_client
def hint(
    fleet: options.Planes = None,
    file: Annotated[
        list[Path] | None, Option("--file", "-f", metavar="PATH", help="Ask for all of the work in a file.")
    ] = None,
    cpu: Annotated[str, Option(help="Each replica's CPU, such as 500m.")] = "",
    memory: Annotated[str, Option(help="Each replica's memory, such as 4Gi.")] = "",
    gpu: Annotated[str, Option(help="Whole devices, or a share of one such as 0.5.")] = "",
    need: Annotated[list[str] | None, Option(metavar="NAME=QUANTITY", help="Any other resource.")] = None,
    limit: Annotated[list[str] | None, Option(metavar="NAME=QUANTITY", help="A limit, for quotas on limits.")] = None,
    replicas: Annotated[int, Option(help="How many replicas.")] = 1,
    gpu_model: Annotated[list[str] | None, Option(metavar="VALUE,...", help="An allowed GPU model.")] = None,
    node_selector: Annotated[
        list[str] | None, Option(metavar="KEY=VALUE", help="A label that nodes must have.")
    ] = None,
    toleration: Annotated[list[str] | None, Option(metavar="KEY[=VALUE][:EFFECT]", help="A taint to accept.")] = None,
    team: Annotated[str, Option(help="The team, for its budget and quotas.")] = "",
    selector: options.Selector = None,
    intent: Annotated[str, Option(metavar="ID", help="Say that you are about to submit this.")] = "",
    fallback: Annotated[
        list[str] | None, Option(metavar="NAME,...", help="The answer, best first, if no plane answers, and only then.")
    ] = None,
    explain: Annotated[bool, Option("--explain", help="Also say why others were passed over.")] = False,
    ignore_budget: options.IgnoreBudget = False,
    timeout: Annotated[str, Option(help="How long each plane may take.")] = "2s",
    output: Annotated[HintOutput, Option("--output", "-o", help="A table, JSON, or only the name.")] = HintOutput.TABLE,
) -> None:
    """Ask the plane where work would fit.

    It exits 3 when there is no room, 4 when the team is over budget, and 5 when no plane answers.

    Example: orbit hint --cpu 2 --memory 4Gi --replicas 3 --team ml --explain
    """
    from orbit_api.model.hints import Question

    fallbacks = options.split(fallback)
    for each in fallbacks:
        check_name(each, "--fallback")
    named = {name: amount for name, amount in (("cpu", cpu), ("memory", memory), ("gpu", gpu)) if amount}
    work: dict[str, Any] = {
        "needs": Resources.parse(options.labels(need, "--need") | named),
        "limits": Resources.parse(options.labels(limit, "--limit")),
        "gpu_models": tuple(options.split(gpu_model)),
        "node_selector": options.labels(node_selector, "--node-selector"),
        "tolerations": options.tolerations(toleration, "--toleration"),
    }
    terms: dict[str, Any] = {
        "team": team,
        "selector": options.labels(selector, "--selector"),
        "intent_id": intent,
        "explain": explain,
        "ignore_budget": ignore_budget,
    }
    if file and (any(work.values()) or replicas != 1):
        raise InvalidInput("the file says what the work needs, so leave out the flags that do", "--file")
    if not file and not work["needs"] and not work["limits"]:
        raise InvalidInput("say what the work needs, with --cpu, --memory, --gpu, --need or --file")
    question = _about(file, team, terms) if file else Question(replicas=replicas, **work, **terms)

    with connect.fleet(*options.addresses(fleet, "--fleet"), timeout_s=options.seconds(timeout, "--timeout")) as plane:
        try:
            answer = plane.hint(question)
        except Unreachable as error:
            if not fallbacks:
                raise CommandFailed(f"the fleet plane {error}", Exit.NO_PLANE) from None
            note(f"warning: the fleet plane {error}; using the fallback")
            answer = _falling_back(fallbacks)
    _show(answer, output)
    if not answer.hint:
        raise typer.Exit(Exit.OVER_BUDGET if answer.over_budget else Exit.NO_ROOM)


def _falling_back(names: list[str]) -> "Answer":
    from orbit_api.model.hints import Answer, Hint

    reason = "the fallback, as no plane answered"
    first, *rest = (Hint(constellation=name, score=0, reason=reason, address="", age=timedelta()) for name in names)
    return Answer(hint=first, alternatives=tuple(rest))


def _about(files: list[Path], team: str, terms: dict[str, Any]) -> "Question":
    from orbit_api.files.tables import Table
    from orbit_api.model.hints import Question
    from orbit_api.model.mission import Mission

    missions = [spec for spec in options.specs_in(files, team, Table.WORKLOAD) if isinstance(spec, Mission)]
    if not missions:
        raise InvalidInput("holds no work to ask about", source=", ".join(map(str, files)))
    return Question.about(missions, **terms)


def _show(answer: "Answer", output: HintOutput) -> None:
    if answer.warming_up:
        note("the plane is warming up, and may not have heard from every Constellation yet")
    if output is HintOutput.JSON:
        show_json(_as_json(answer))
        return
    if answer.hint and output is HintOutput.NAME:
        show(answer.hint.constellation)
    elif answer.hint:
        show_table([_row(each) for each in (answer.hint, *answer.alternatives)])
    tell = show if output is HintOutput.TABLE else note
    if not answer.hint:
        tell("no hint: over budget" if answer.over_budget else "no hint: no Constellation has room")
    elif answer.rejections:
        tell("passed over:")
    for each in answer.rejections:
        count = f"{each.count} " if each.count and not answer.over_budget else ""
        tell(f"  {count}{each.reason}" + (f" (nearest: {each.nearest_miss})" if each.nearest_miss else ""))
    for queue in answer.queues[:1]:
        tell(f"it could wait in {queue.constellation}: {queue.reason}")


def _row(hint: "Hint") -> dict[str, object]:
    age = f"{hint.age.total_seconds():.1f}s"
    return {"constellation": hint.constellation, "score": f"{hint.score:.2f}", "age": age, "reason": hint.reason}


def _as_json(answer: "Answer") -> dict[str, object]:
    def of(hint: "Hint") -> dict[str, object]:
        told = {"constellation": hint.constellation, "score": hint.score, "reason": hint.reason}
        return told | {"address": hint.address, "age_s": hint.age.total_seconds()}

    return {
        "hint": answer.hint and of(answer.hint),
        "alternatives": list(map(of, answer.alternatives)),
        "rejections": [
            {"reason": each.reason, "count": each.count, "nearest_miss": each.nearest_miss}
            for each in answer.rejections
        ],
        "queues": list(map(of, answer.queues)),
        "over_budget": answer.over_budget,
        "warming_up": answer.warming_up,
    }
