"""History on its way from the journal into the archive, with real servers."""

import sys
import time

import pytest

from constellation.journal.history.archive import RUNS_A_SEGMENT
from constellation.journal.history.keys import KEYS_SUFFIX
from orbit_api import HistoryFilter, JobFilter, JobState, Kind, OrbitError, Ref
from orbit_cli.demo.processes import wait_for
from tests.constellation.server.test_standby import Pair
from tests.faults.workload import patiently
from tests.harness.making import job, node
from tests.harness.rig import Rig

MANY = 2 * RUNS_A_SEGMENT + 300


def end_many(rig, name="wide", count=MANY, **fields):
    rig.apply(node("big", 9999, pods=9999), job(name, replicas=count, **fields))
    rig.client.wait([Ref(Kind.MISSION, name, fields.get("team", "default"))])
    rig.client.cancel(name, team=fields.get("team", "default"))


def segments(rig):
    return sorted((rig.lab.directory / "lab" / "history").glob("0*.2"))


def slots(client, **wanted):
    return [int(each.slot) for each in client.history.runs(HistoryFilter(**wanted))]


def test_history_reads_the_same_from_archive_and_journal_and_through_a_restart(rig):
    end_many(rig)
    index = rig.client.status().index
    end_many(rig, "other", 5, team="ml")
    wait_for(lambda: len(segments(rig)) == 2, "two segments")
    totals = rig.client.history.totals()
    rig.restart()
    assert slots(rig.client, mission="wide") == list(range(MANY))
    assert slots(rig.client, team="default", limit=1500) == list(range(MANY - 1500, MANY))
    assert (slots(rig.client, slot="3"), slots(rig.client, after_index=index)) == ([3, 3], list(range(5)))
    assert ([each.runs for each in totals], rig.client.history.totals()) == ([MANY, 5], totals)


def test_a_period_counts_only_the_part_of_a_run_that_lies_in_it(rig):
    end_many(rig, count=1, cpu=4)
    (run,) = rig.client.history.runs()
    (total,) = rig.client.history.totals(
        HistoryFilter(since_s=run.started_s + run.run_s / 4, until_s=run.ended_s - run.run_s / 4)
    )
    assert total.cpu_hours == pytest.approx(4 * run.run_s / 2 / 3600, rel=0.01)
    assert not rig.client.history.runs(HistoryFilter(since_s=time.time()))


def test_a_crash_between_the_archive_and_the_journal_counts_no_run_twice(lab):
    patch = (
        "import os; from constellation.core.ledger.ledger import Ledger; Ledger.note_archived = lambda *_: os._exit(9)"
    )
    rig = Rig(lab.running((sys.executable, "-c", f"{patch}; import orbit_cli.__main__")))
    with pytest.raises(OrbitError):  # noqa: PT012 (it may die before or after it answers)
        end_many(rig)
        wait_for(lambda: not rig.client.status(), "it to die")
    assert (rig.server.process.wait(30), len(segments(rig))) == (9, 1)
    rig = Rig(lab)
    assert slots(rig.client) == list(range(MANY))
    wait_for(lambda: len(segments(rig)) == 2, "two segments")
    assert slots(rig.client) == list(range(MANY))


@pytest.mark.slow
def test_history_past_its_time_is_not_told_and_then_deleted(rig):
    end_many(rig)
    wait_for(lambda: len(segments(rig)) == 2, "two segments")
    rig.restart(*rig.journal, "--keep-history", "1ms")
    assert rig.client.history.runs() == rig.client.history.totals() == []
    time.sleep(1)  # A segment's time is in whole seconds.
    rig.restart(*rig.journal, "--keep-history", "1ms")
    wait_for(lambda: not segments(rig), "the segments to go")


def test_a_damaged_segment_is_named_and_a_folder_that_cannot_be_written_stops_nothing(rig):
    (blocker := rig.lab.directory / "lab" / "history").touch()
    end_many(rig)
    rig.server.await_event("history stays in the journal for now")
    blocker.unlink()
    assert slots(rig.client) == list(range(MANY))
    rig.restart()
    first, _ = wait_for(lambda: len(found := segments(rig)) == 2 and found, "two segments")
    rig.client.status()
    first.write_bytes(first.read_bytes()[:-9])
    with pytest.raises(OrbitError, match=f"segment {first.name} of the history is damaged"):
        rig.client.history.totals()
    first.unlink()
    assert slots(rig.client) == list(range(RUNS_A_SEGMENT, MANY))


def test_a_standby_takes_over_all_of_history(lab, etcd):
    pair = Pair(lab, etcd)
    end_many(pair)
    end_many(pair, "more", RUNS_A_SEGMENT)
    pair.server.kill()
    assert patiently(lambda: slots(pair.client)) == [*range(MANY), *range(RUNS_A_SEGMENT)]


def test_a_restore_beside_later_segments_hides_none_of_them(rig, tmp_path):
    end_many(rig, "early", 10)
    (tmp_path / "backup").write_bytes(rig.client.backup())
    end_many(rig)
    wait_for(lambda: len(segments(rig)) == 2, "two segments")
    rig.server.kill()
    for each in (rig.lab.directory / "lab").glob("journal.sqlite*"):
        each.unlink()
    rig.lab.orbit("constellation", "restore", tmp_path / "backup", "--data-dir", rig.lab.directory / "lab")
    rig.restart()
    assert len(rig.client.history.runs()) == 2 * RUNS_A_SEGMENT


def test_a_job_is_found_by_id_or_name_without_reading_the_segments_of_others(rig):
    end_many(rig, "early", 1)
    (early,) = rig.client.jobs.find()
    rig.client.delete(Ref(Kind.MISSION, "early"))
    end_many(rig)
    wait_for(lambda: len(list((rig.lab.directory / "lab" / "history").glob(f"0*{KEYS_SUFFIX}"))) == 2, "their keys")
    rig.restart()
    segments(rig)[1].write_bytes(b"damaged")
    (found,) = rig.client.jobs.find(JobFilter(names=("early",), from_history=True))
    assert (found.id, found.state) == (early.id, JobState.CANCELLED)
    assert rig.client.jobs.find(JobFilter(ids=(early.id,), names=("early",), from_history=True)) == [found]
    with pytest.raises(OrbitError, match="damaged"):
        rig.client.jobs.find(JobFilter(from_history=True))
