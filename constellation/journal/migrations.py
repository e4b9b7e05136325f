"""Reads the rows of formats 1 and 2, which were a protobuf message for each record. No other code knows them.

A journal of format 2 may still hold rows as format 1 wrote them, so both get the same steps.
"""

import re
import sqlite3
import time
import zlib
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import lru_cache

from google.protobuf.message import Message

from constellation.core.ledger.identity import LedgerIdentity
from constellation.journal.blocks import LAYOUTS, TYPES, Contents, record_in
from constellation.journal.errors import JournalError
from orbit_api.primitives import limits
from orbit_api.rules.constraints import Ability
from orbit_api.rules.resources import Resources
from orbit_api.v1 import objects_pb2 as pb, reasons_pb2 as codes
from orbit_api.v1.history_pb2 import RUN_END_SUCCEEDED, EndedRun
from orbit_api.v1.journal_pb2 import JournalImage

Row = tuple[str, bytes]  # A record's kind and value.
# Before format 3, a reason was only text. These patterns match the start of every text that was ever stored.
_REASONS = {
    "Error": codes.REASON_ERROR,
    "OOMKilled": codes.REASON_OOM_KILLED,
    "DeadlineExceeded": codes.REASON_DEADLINE_EXCEEDED,
    "Unhealthy": codes.REASON_UNHEALTHY,
    "StartError": codes.REASON_START_ERROR,
    "ErrImagePull": codes.REASON_ERR_IMAGE_PULL,
    "UploadError": codes.REASON_UPLOAD_ERROR,
    "DownloadError": codes.REASON_DOWNLOAD_ERROR,
    "Interrupted|its agent has no record": codes.REASON_INTERRUPTED,
    "Cancelled": codes.REASON_CANCELLED,
    "DependencyNeverSatisfied": codes.REASON_DEPENDENCY_NEVER_SATISFIED,
    "Evicted": codes.REASON_EVICTED,
    "Held": codes.REASON_HELD,
    "released": codes.REASON_RELEASED,
    "preempted by": codes.REASON_PREEMPTED,
    "restarted after rank": codes.REASON_GANG_RESTARTED,
    "its gang changed": codes.REASON_GANG_CHANGED,
    r"node \S+ was drained": codes.REASON_DRAINED,
    r"node \S+ was lost": codes.REASON_NODE_LOST,
    "node ": codes.REASON_NODE_CHANGED,
}


@lru_cache(4096)
def _code_for(text: str, *, succeeded: bool = False) -> codes.Reason:
    if succeeded:
        return codes.REASON_COMPLETED
    return next((code for start, code in _REASONS.items() if re.match(start, text)), codes.REASON_UNSPECIFIED)


def add_code(run: EndedRun) -> None:
    run.reason_code = _code_for(run.reason, succeeded=run.end == RUN_END_SUCCEEDED)


def image_in(content: bytes) -> tuple[LedgerIdentity, int, bool, list[Contents]]:
    """Reads an old image. Returns its head, its index, whether it is whole, and its contents."""
    image = JournalImage.FromString(content)
    deleted = [
        Contents(TYPES[row.kind], (), [_key(row.kind, row.key)]) for row in image.rows if not row.HasField("value")
    ]
    written = _migrated([(row.kind, row.value) for row in image.rows if row.HasField("value")])
    return LedgerIdentity(image.name, image.id, image.lineage), image.index, image.whole, [*deleted, *written]


def take_rows(db: sqlite3.Connection, source: object) -> list[Contents]:
    """Reads a database's table of rows, and drops it."""
    rows = []
    for kind, key, value, crc in db.execute("SELECT kind, key, value, crc FROM records ORDER BY position").fetchall():
        if not isinstance(value, bytes) or zlib.crc32(value) != crc:
            raise JournalError(f"{source} is damaged: {kind} {key} fails its checksum")
        rows.append((kind, value))
    db.execute("DROP TABLE records")
    return _migrated(rows)


def _key(kind: str, key: str) -> Hashable:
    return tuple(key.split("/")) if kind in ("mission", "capsule") else key


def _migrated(rows: Sequence[Row]) -> list[Contents]:
    times_s = (pb.Capsule.FromString(value).queued_s for kind, value in rows if kind == "capsule")
    first_s = min(filter(None, times_s), default=(now_s := time.time()))
    records = defaultdict[type, list[object]](list)
    for kind, value in rows:
        _update(message := LAYOUTS[TYPES[kind]].message_type.FromString(value), first_s, now_s)
        records[TYPES[kind]].append(record_in(TYPES[kind], message))
    return [Contents(record_type, alike, ()) for record_type, alike in records.items()]


def _update(message: Message, first_s: float, now_s: float) -> None:
    match message:
        case pb.Node():  # Format 2 also listed abilities that only showed that an agent was new enough.
            message.abilities[:] = [each for each in message.abilities if each in list(Ability)]
        case pb.AdmittedMission():
            _trim_defaults(message)
            _mark_as_a_teams(message)
            message.stop_reason_code = _code_for(message.stop_reason)
        case pb.Capsule():
            _fill_times(message, first_s, now_s)
            message.reason_code = _code_for(message.reason, succeeded=message.state == pb.CAPSULE_STATE_SUCCEEDED)
            if "warning: " in message.reason:
                message.execution.has_warnings = True
        case EndedRun():
            add_code(message)


def _trim_defaults(admitted: pb.AdmittedMission) -> None:
    """Drops the kinds of resource beyond the limit, which format 1's defaults could add but which never counted."""
    for module in (*admitted.defaulted, *(each.module for each in admitted.outgoing)):
        for payload in (*module.payloads, *module.init_payloads):
            for amounts in (payload.requests, payload.limits):
                for name in sorted(amounts, key=Resources.order)[limits.RESOURCE_KINDS :]:
                    del amounts[name]


def _mark_as_a_teams(admitted: pb.AdmittedMission) -> None:
    """Marks a verified user's Mission as a team's, because neither format says who was an operator."""
    if admitted.verified_user:
        admitted.by_team = True
        admitted.defaulted.extend([] if admitted.defaulted else admitted.mission.modules)
        for module in (*admitted.defaulted, *(each.module for each in admitted.outgoing)):
            module.from_team = True


def _fill_times(capsule: pb.Capsule, first_s: float, now_s: float) -> None:
    """Fills in a capsule's missing times.

    Format 1 stored no times, so its capsules count as queued before all others and as placed now. Neither format has
    end times by the Constellation's clock, so a finished capsule is kept as if it had just ended.
    """
    if capsule.state not in (pb.CAPSULE_STATE_SUCCEEDED, pb.CAPSULE_STATE_FAILED):
        capsule.queued_s = capsule.queued_s or first_s
        capsule.placed_s = capsule.placed_s or now_s * bool(capsule.node)
    else:
        capsule.ended_s = now_s
