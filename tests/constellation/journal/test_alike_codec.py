"""Rows that are converted by what they share must be those that are converted field by field."""

import random
from dataclasses import replace

import pytest

from constellation.journal import rows
from constellation.journal.errors import JournalError
from orbit_api import wire
from orbit_api.model.records import AdmittedMission, Capsule
from orbit_api.primitives import limits
from orbit_api.v1 import objects_pb2 as pb
from tests.constellation.journal.test_standby_ledger import batch_work, changing_nodes


def records_written(start, seed):
    rng, entries, (cluster, operate) = random.Random(seed), [], start()
    cluster.ledger.follow(entries.append)
    for _ in range(80):
        operate(cluster, rng)
    records = [event.record for entry in entries for event in entry.commit.events]
    return [each for each in records if type(each) in (Capsule, AdmittedMission)]


@pytest.mark.parametrize("cache_bytes", [limits.CACHE_BYTES, 10_000])
@pytest.mark.parametrize("start", [changing_nodes, batch_work])
@pytest.mark.parametrize("seed", range(4))
def test_it_agrees_with_the_plain_conversion_both_ways(start, seed, cache_bytes, monkeypatch):
    monkeypatch.setattr(limits, "CACHE_BYTES", cache_bytes)
    records = records_written(start, seed)
    assert len(records) > 20
    for record in records:
        ((row, stored),) = rows.rows_of([record]).items()
        plain = wire.encode(record, rows.LAYOUTS[type(record)].message_type)
        assert type(plain).FromString(stored) == plain
        assert rows.record_in(row, stored, "test") == rows.record_in(row, plain.SerializeToString(), "test") == record


def test_a_field_that_is_empty_takes_nothing_from_an_alike_record():
    capsule = next(each for each in records_written(changing_nodes, 0) if type(each) is Capsule and each.node)
    for each in (replace(capsule, queued_s=5.0), replace(capsule, node="", run=0, batch=0, queued_s=0.0)):
        ((row, stored),) = rows.rows_of([each]).items()
        assert rows.record_in(row, stored, "test") == each


def test_a_bad_name_is_damage_though_an_alike_row_was_sound():
    admitted = next(each for each in records_written(changing_nodes, 0) if type(each) is AdmittedMission)
    row, message = rows.RowKey("mission", "any"), wire.encode(admitted, pb.AdmittedMission)
    assert rows.record_in(row, message.SerializeToString(), "test") == admitted
    message.mission.name = "a/b"
    with pytest.raises(JournalError, match=r"test is damaged: .*must have no slash"):
        rows.record_in(row, message.SerializeToString(), "test")


def test_a_team_that_is_left_out_is_the_default_though_an_alike_row_had_one():
    admitted = next(each for each in records_written(changing_nodes, 0) if type(each) is AdmittedMission)
    row, message = rows.RowKey("mission", "any"), wire.encode(admitted, pb.AdmittedMission)
    rows.record_in(row, message.SerializeToString(), "test")
    message.mission.ClearField("team")
    assert rows.record_in(row, message.SerializeToString(), "test").mission == replace(admitted.mission, team="default")
