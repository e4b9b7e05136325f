"""Converts proposals and their outcomes, which come by the thousand.

The Missions of a table differ in little but their names, so all else is converted once for each template.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any

from orbit_api.model.mission import Mission
from orbit_api.model.proposals import Effect, Outcome, Proposal
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput
from orbit_api.primitives.memory import BoundedDict
from orbit_api.v1 import constellation_pb2 as pb, objects_pb2
from orbit_api.wire.codec import DECODED_GROWTH, check_bytes, decode, encode

_TEMPLATE_BYTES = limits.OBJECT_BYTES // 2  # The largest template, so that no name can take a proposal past the limit.
_OWN = ("name", "spec")  # The fields that a template leaves out.
_terms_of = attrgetter(
    *(f"spec.{each.name}" for each in fields(Mission) if each.name not in _OWN),
    *(each.name for each in fields(Proposal) if each.name not in _OWN),
)
_EFFECTS = {effect: encode(Outcome(effect, 0), objects_pb2.Outcome).effect for effect in Effect}
_BY_NUMBER = {number: effect for effect, number in _EFFECTS.items()}


def apply_requests(proposals: Iterable[Proposal]) -> list[pb.ApplyRequest]:
    """Splits proposals into requests that each fit in a gRPC message. Raises InvalidInput if a proposal is too big."""
    requests: list[pb.ApplyRequest] = []
    templates, count, page_bytes = BoundedDict[object, bytes](), 0, limits.PAGE_BYTES
    for proposal in proposals:
        if page_bytes >= limits.PAGE_BYTES or count == limits.BATCH_OBJECTS:
            requests.append(pb.ApplyRequest())
            page, count, page_bytes = requests[-1].proposals, 0, 0
        name, is_plain = proposal.spec.name, not (proposal.request_id or proposal.intent_id)
        terms = _terms_of(proposal) if is_plain and type(proposal.spec) is Mission else None
        if known := templates.get(terms):
            (message := page.add()).MergeFromString(known)
            message.mission.name = name
        else:
            check_bytes(message := encode(proposal, pb.Proposal), limits.OBJECT_BYTES, name)
            page.append(message)
            if len(known := message.SerializeToString()) < _TEMPLATE_BYTES and terms:
                templates.put(terms, known, DECODED_GROWTH * len(known))
        count, page_bytes = count + 1, page_bytes + len(known) + len(name)
    return requests


def read_proposals(messages: Iterable[pb.Proposal]) -> Iterator[Proposal]:
    """Raises InvalidInput, with the proposal's position."""
    templates: dict[bytes, tuple[dict[str, Any], dict[str, Any]]] = {}
    for position, message in enumerate(messages):
        try:
            if not (name := (mission := message.mission).name) or message.request_id or message.intent_id:
                yield decode(Proposal, message)
                continue
            mission.name = ""
            rest, mission.name = message.SerializeToString(), name
            if known := templates.get(rest):
                yield _named(name, *known)
            else:
                yield (proposal := decode(Proposal, message))
                templates[rest] = _given(proposal.spec), _given(proposal)
        except InvalidInput as error:
            raise error.within(position).within("proposals") from None


def write_outcomes(outcomes: Iterable[Outcome], messages: Any) -> None:
    """Appends the outcomes to a repeated field."""
    for outcome in outcomes:
        if outcome.refusal:
            messages.append(encode(outcome, objects_pb2.Outcome))
        else:
            messages.add(effect=_EFFECTS[outcome.effect], index=outcome.index)


def read_outcomes(messages: Sequence[objects_pb2.Outcome]) -> Iterator[Outcome]:
    for message in messages:
        is_plain = (effect := _BY_NUMBER.get(message.effect)) and not message.HasField("refusal")
        yield Outcome(effect, message.index) if effect and is_plain else decode(Outcome, message)


def _named(name: str, of_mission: dict[str, Any], of_proposal: dict[str, Any]) -> Proposal:
    try:
        return Proposal(Mission(name=name, **of_mission), **of_proposal)
    except InvalidInput as error:
        raise error.within("mission") from None


def _given(value: Any) -> dict[str, Any]:
    """The value's template fields, except those that have their defaults."""
    given = ((each, getattr(value, each.name)) for each in fields(value) if each.name not in _OWN)
    return {field.name: item for field, item in given if item is not field.default}
