"""The labels and annotations that make a workload movable: its definition, its sender, and the state of its move."""

import base64
import json
from contextlib import suppress
from dataclasses import replace

from google.protobuf.message import DecodeError

from orbit_api import wire
from orbit_api.client.connections.external_site import handover_in
from orbit_api.client.kubernetes.formats.object_sets import Json, is_workload, key_of
from orbit_api.client.signing import signature_of
from orbit_api.model.advice import command_for
from orbit_api.model.mission import Mission, Module
from orbit_api.model.proposals import Cause, refused
from orbit_api.model.records import Handover
from orbit_api.primitives.errors import InvalidInput
from orbit_api.rules.constraints import Requirement
from orbit_api.v1 import objects_pb2

MOVABLE_LABEL = "orbit/movable"
DEFINITION_ANNOTATION = "orbit/definition"  # The Mission. For a manifest, it has only the name and the selector.
MANIFEST_ANNOTATION = "orbit/manifest"  # The Job as written in its file. Empty if the file had other objects.
SIGNATURE_ANNOTATION = "orbit/signature"  # Signs the two above, since anyone in the namespace can write them.
HANDOVER_ANNOTATION = "orbit/handover"
ARRIVED_ANNOTATION = "orbit/arrived"  # The handover that brought the Job here.
# The Job's generation once frozen, and its pods' count and resourceVersion from before.
FROZEN_ANNOTATION = "orbit/frozen"
# The generation at which the Job is known never to have started. The default is 1.
UNSTARTED_ANNOTATION = "orbit/unstarted"
PARALLELISM_ANNOTATION = "orbit/parallelism"  # The parallelism before it was set to 0.


def notes_on(workload: Json) -> dict[str, str]:
    return dict(workload["metadata"].get("annotations") or {})


def with_definition(manifest: Json, mission: Mission, written: str | None = None, *, signs: bool = True) -> Json:
    """The manifest, with the Mission that it stands for. `written` is for MANIFEST_ANNOTATION."""
    encoded = wire.encode(mission, objects_pb2.Mission).SerializeToString(deterministic=True)
    notes = {DEFINITION_ANNOTATION: base64.b64encode(encoded).decode()}
    notes |= {} if written is None else {MANIFEST_ANNOTATION: written}
    notes |= {SIGNATURE_ANNOTATION: _signature(notes)} if mission.movable and signs else {}
    labels = (manifest["metadata"].get("labels") or {}) | ({MOVABLE_LABEL: "true"} if mission.movable else {})
    marked = manifest | {
        "metadata": manifest["metadata"] | {"labels": labels, "annotations": notes_on(manifest) | notes}
    }
    if manifest["kind"] == "Job":  # No pod then starts beside one that is still stopping.
        marked["spec"] = {"podReplacementPolicy": "Failed"} | manifest["spec"]
    return marked


def as_movable(each: Json, movable_to: tuple[Requirement, ...], *, is_alone: bool, signs: bool = True) -> Json:
    """Marks a workload as movable, for a file that was sent with --movable. Other objects are unchanged."""
    if not is_workload(each):
        return each
    team, name = key_of(each)
    selector = Mission(name=name, team=team, modules=(Module(),), movable=True, movable_to=movable_to)
    return with_definition(each, selector, json.dumps(each) if is_alone else "", signs=signs)


def definition_of(workload: Json) -> Mission | None:
    with suppress(KeyError, DecodeError, InvalidInput, ValueError):
        message = objects_pb2.Mission.FromString(base64.b64decode(notes_on(workload)[DEFINITION_ANNOTATION]))
        if (mission := wire.decode(Mission, message)).key == key_of(workload):
            return mission
    return None


def with_selector(mission: Mission, workload: Json) -> Mission:
    """Copies `movable` and `movable_to` from the workload's definition to a Mission read from its manifest."""
    own = definition_of(workload)
    return replace(mission, movable=own.movable, movable_to=own.movable_to) if own else mission


def is_own(workload: Json) -> bool:
    notes = notes_on(workload)
    return bool(signature := _signature(notes)) and notes.get(SIGNATURE_ANNOTATION) == signature


def handover_of(workload: Json) -> Handover | None:
    return handover_in(notes_on(workload).get(HANDOVER_ANNOTATION, ""))


def check_not_moving(workload: Json) -> None:
    if handover := handover_of(workload):
        key = key_of(workload)
        raise refused(Cause.CONFLICT, f"Mission {key} is {handover}; {command_for('settle', key)} ends that first")


def _signature(notes: dict[str, str]) -> str:
    return signature_of(json.dumps([notes.get(DEFINITION_ANNOTATION), notes.get(MANIFEST_ANNOTATION)]))
