"""How the plane's answers are shown."""

from collections.abc import Sequence
from enum import StrEnum
from typing import TYPE_CHECKING

from orbit_cli.display.output import note, show, show_json, show_table

if TYPE_CHECKING:
    from orbit_api.model.hints import Answer, Hint
    from orbit_api.model.keys import MissionKey

_WARMING_UP = "the plane is warming up, and may not have heard from every Constellation yet"


class HintOutput(StrEnum):
    TABLE = "table"
    JSON = "json"
    NAME = "name"
    CONTEXT = "context"


def show_answer(answer: "Answer", output: HintOutput) -> None:
    if answer.warming_up:
        note(_WARMING_UP)
    if output is HintOutput.JSON:
        show_json(_as_json(answer))
        return
    if answer.hint and output is HintOutput.TABLE:
        show_table([_row(each) for each in (answer.hint, *answer.alternatives)])
    elif answer.hint:
        show(_word(answer.hint, output))
    for line in _explanation(answer):
        (show if output is HintOutput.TABLE else note)(line)


def show_answers(keys: Sequence["MissionKey"], answers: Sequence["Answer"], output: HintOutput) -> None:
    """Shows an answer for each workload."""
    if any(answer.warming_up for answer in answers):
        note(_WARMING_UP)
    pairs = list(zip(keys, answers, strict=True))
    if output is HintOutput.JSON:
        show_json([{"name": key.name, "team": key.team, **_as_json(answer)} for key, answer in pairs])
        return
    if output is HintOutput.TABLE:
        no_hint = dict.fromkeys(("constellation", "score", "age"), "")
        rows = (_row(each.hint) if each.hint else no_hint | {"reason": _headline(each)} for each in answers)
        show_table([{"name": key.name, "team": key.team, **row} for key, row in zip(keys, rows, strict=True)])
    for key, answer in pairs:
        if answer.hint and output is not HintOutput.TABLE:
            show(f"{key} {_word(answer.hint, output)}")
        for position, line in enumerate(_explanation(answer)):
            (show if output is HintOutput.TABLE else note)(line if position else f"{key}: {line}")


def _word(hint: "Hint", output: HintOutput) -> str:
    return hint.context if output is HintOutput.CONTEXT and hint.context else hint.constellation


def _omitted_labels(answer: "Answer") -> list[str]:
    return [each.omitted_label for each in answer.rejections if each.omitted_label]


def _headline(answer: "Answer") -> str:
    return f"no hint: {answer.why_no_hint}"


def _explanation(answer: "Answer") -> list[str]:
    lines = ["passed over:"] * bool(answer.rejections) if answer.hint else [_headline(answer)]
    for each in answer.rejections:
        count = f"{each.count} " if each.count and not answer.over_budget else ""
        lines.append(f"  {count}{each.reason}" + (f" (nearest: {each.nearest_miss})" if each.nearest_miss else ""))
    return lines + [f"it could wait in {queue.constellation}: {queue.reason}" for queue in answer.queues[:1]]


def _row(hint: "Hint") -> dict[str, object]:
    age = f"{hint.age.total_seconds():.1f}s"
    return {"constellation": hint.constellation, "score": f"{hint.score:.2f}", "age": age, "reason": hint.reason}


def _as_json(answer: "Answer") -> dict[str, object]:
    def of(hint: "Hint") -> dict[str, object]:
        told = {name: getattr(hint, name) for name in ("constellation", "score", "reason", "address", "context")}
        return told | {"age_s": hint.age.total_seconds(), "nodes_must_start": hint.nodes_must_start}

    return {
        "hint": answer.hint and of(answer.hint),
        "alternatives": list(map(of, answer.alternatives)),
        "rejections": [
            {name: getattr(each, name) for name in ("reason", "reason_code", "count", "nearest_miss", "omitted_label")}
            for each in answer.rejections
        ],
        "queues": list(map(of, answer.queues)),
        "over_budget": answer.over_budget,
        "cannot_tell": not answer.hint and bool(_omitted_labels(answer)),
        "warming_up": answer.warming_up,
    }
