import weakref
from dataclasses import fields

import pytest

from constellation.core.changes.capsules import Bind, Finish, Placement
from constellation.core.changes.missions import DeleteMission, Scale
from constellation.core.ledger.records import StoredCapsule, StoredMission, StoredStop
from constellation.core.ledger.templates import Template
from constellation.journal.bulk_load import bulk_load
from orbit_api import Cause, Effect, HistoryGone, Kind, Mission, Proposal, Ref
from orbit_api.model.keys import MissionKey
from orbit_api.model.records import AdmittedMission, Capsule, StoppingRun
from orbit_api.primitives import limits
from tests.harness.making import Bench, inside, mission, module, node, quota

WEB = ("default", "web")


def test_applying_the_same_thing_again_changes_nothing():
    specs = node("n"), quota(cpu=9), mission("web", replicas=2)
    bench = Bench(*specs)
    index = bench.ledger.index
    assert [outcome.effect for outcome in bench.put_all(*specs)] == [Effect.UNCHANGED] * 3
    assert bench.ledger.index == index


def test_a_retry_gets_the_first_answer_and_applies_once():
    bench = Bench(node("n"))
    first = bench.put(mission("web"), request_id="r1")
    bench.do(DeleteMission(WEB))
    assert bench.put(mission("web"), request_id="r1") == first
    assert not bench.state.missions


def test_a_refusal_is_final_for_its_request_id():
    bench = Bench(quota(cpu=0))
    refused = bench.put(mission("web"), request_id="r1")
    bench.put(quota(cpu=5))
    assert bench.put(mission("web"), request_id="r1") == refused
    assert bench.put(mission("web"), request_id="r2").effect is Effect.CREATED


def test_a_request_id_cannot_be_used_for_something_else():
    bench = Bench()
    bench.put(mission("web"), request_id="r1")
    assert bench.delete(Ref(Kind.MISSION, "web"), "r1").refusal.cause is Cause.CONFLICT


def test_only_the_latest_request_ids_are_kept(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_IDS", 2)
    bench = Bench()
    for number in range(3):
        bench.put(mission(f"m{number}"), request_id=f"r{number}")
    assert bench.put(mission("m2"), request_id="r2").effect is Effect.CREATED
    assert bench.put(mission("m0"), request_id="r0").effect is Effect.UNCHANGED


def test_a_precondition_guards_against_a_newer_change():
    bench = Bench()
    version = bench.put(mission("web"), if_version=0).index
    assert bench.put(mission("web", 2), if_version=0).refusal.cause is Cause.CONFLICT
    assert bench.do(Scale(WEB, "", 3, if_version=version)).effect is Effect.CHANGED
    assert bench.do(Scale(WEB, "", 9, if_version=version)).refusal.cause is Cause.CONFLICT
    assert len(bench.capsules("web")) == 3


def test_history_has_no_gaps_and_says_when_it_is_gone(monkeypatch):
    monkeypatch.setattr(limits, "WATCH_EVENTS", 3)
    bench = Bench(*(node(f"n{number}") for number in range(5)))
    assert [bench.ledger.commit_after(index).writes[0].record.name for index in (2, 3, 4)] == ["n2", "n3", "n4"]
    assert bench.ledger.commit_after(5) is None
    for index in (1, 6):
        with pytest.raises(HistoryGone, match="from index 2 to 5"):
            bench.ledger.commit_after(index)


def test_a_fork_leaves_the_original_alone():
    bench = Bench(node("n"), quota(cpu=3), mission("web"))
    outcomes = bench.prepare_fork()().apply([Proposal(mission("a", 2)), Proposal(mission("b", 1)), Proposal(node("m"))])
    assert [outcome.effect for outcome in outcomes] == [Effect.CREATED, Effect.REFUSED, Effect.CREATED]
    assert (list(bench.state.nodes), bench.state.charged["default"]["requests.cpu"]) == (["n"], 1000)


def test_scaling_keeps_capsules_where_they_are_and_drops_pending_ones_first():
    bench = Bench(node("n", cpu=3), mission("web", replicas=2))
    first = bench.capsules("web")
    bench.do(Scale(WEB, "", 5))
    assert bench.nodes_of("web") == ["", "", "n", "n", "n"]
    bench.do(Scale(WEB, "", 3))
    assert bench.nodes_of("web") == ["n"] * 3
    assert bench.capsules("web")[:2] == first


def test_changing_one_module_replaces_only_its_capsules():
    def app(api_cpu):
        return Mission(name="app", modules=(module(api_cpu, name="api"), module(1, name="db")))

    bench = Bench(node("n"), app(1))
    db = bench.capsules("app")[1]
    bench.put(app(2))
    assert [(each.name, each.requests["cpu"]) for each in bench.capsules("app")] == [
        ("app-api-0", 2000),
        ("app-db-0", 1000),
    ]
    assert bench.capsules("app")[1] is db
    assert "api, db" in bench.do(Scale(MissionKey("default", "app"), "", 2)).refusal.message


def test_a_finished_capsule_holds_no_room_and_no_quota():
    bench = Bench(node("n", cpu=4), quota(cpu=8, pods=2), mission("job", 4), mission("next", 4))
    bench.do(Finish(bench.capsules("job")[0].key, succeeded=True))
    assert bench.nodes_of("next") == ["n"]
    assert bench.put(mission("third", 4)).effect is Effect.CREATED
    assert bench.put(mission("job", 4)).effect is Effect.UNCHANGED
    assert bench.capsules("job")[0].state == "Succeeded"


@pytest.mark.parametrize(
    ("work", "target", "gpus"),
    [
        (mission("m", 9), "n", ()),
        (mission("m", 1), "gone", ()),
        (mission("m", 1, gpu=0.6), "n", (0,)),
        (mission("m", 1, gpu=0.6), "n", ()),
        (mission("m", 1, node_selector={"a": "b"}), "n", ()),
        (mission("m", 1, replicas=2, gang=True), "n", ()),
    ],
)
def test_the_ledger_checks_a_placement_again(work, target, gpus):
    bench = Bench(node("n", gpu=2), mission("there", gpu=0.5))
    bench.apply([Proposal(work)])
    placement = Placement(bench.capsules("m")[0], target, gpus)
    assert bench.ledger.propose(Bind([placement])).effect is Effect.REFUSED


def test_a_node_cannot_shrink_below_what_it_holds():
    bench = Bench(node("n", cpu=4), mission("web", 3))
    assert "drain it first" in bench.put(node("n", cpu=2)).refusal.message
    assert bench.put(node("n", cpu=3)).effect is Effect.CHANGED


def test_applying_a_node_again_does_not_undo_a_cordon():
    bench = Bench(node("n"))
    bench.cordon("n")
    assert bench.put(node("n")).effect is Effect.UNCHANGED
    assert bench.put(node("n", cordoned=False)).effect is Effect.CHANGED


def test_a_fork_that_is_done_with_frees_its_records_at_once():
    with bulk_load():
        fork = Bench(node("n"), mission("web")).prepare_fork()()
        state = weakref.ref(inside(fork).state)
        fork.close()
        del fork
        assert state() is None


def test_the_stored_forms_have_every_field_of_the_public_ones():
    def names(public):
        return {each.name for each in fields(public)}

    in_key_or_size = {"team", "mission", "module", "slot", "requests", "limits", "qos", "holds_secret"}
    assert names(Capsule) - set(StoredCapsule.__struct_fields__) == in_key_or_size
    assert names(AdmittedMission) - set(StoredMission.__struct_fields__) == {
        "mission",
        "service_version",
    }  # It is derived.
    assert names(StoppingRun) == set(StoredStop.__struct_fields__)
    assert names(Mission) - set(Template.__struct_fields__) == {"name", "team"}


def test_a_request_id_counts_within_the_team_of_its_object():
    bench = Bench()
    first = [bench.put(mission("m", team=team), request_id="1") for team in ("a", "a b", "b")]
    assert [each.effect for each in (*first, bench.put(node("n"), request_id="1"))] == [Effect.CREATED] * 4
    assert bench.put(mission("m", team="a b"), request_id="1") == first[1]
    assert "already used to apply Mission b/m" in bench.delete(Ref(Kind.MISSION, "m", "b"), "1").refusal.message


def test_one_teams_request_ids_do_not_push_out_anothers(monkeypatch):
    monkeypatch.setattr(limits, "REQUEST_IDS", 20)
    bench = Bench()
    first = bench.put(mission("m", team="a"), request_id="once")
    for number in range(100):
        bench.put(mission("m", team="b"), request_id=str(number))
    assert bench.put(mission("m", team="a"), request_id="once") == first
    assert [bench.ledger.receipts.has_all_after(first.index, team) for team in "ab"] == [True, False]
