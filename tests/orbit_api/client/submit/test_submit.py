import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from orbit_api import Effect, Kind, Ref, Standing, SubmitFailure, SubmitTerms, submit
from orbit_cli.demo.processes import wait_for
from tests.harness.fakes import LossyProxy, LyingPlane, serving
from tests.harness.making import mission, quota


class Fleet:
    """A plane that has heard once from a (2 nodes of 8 CPUs) and b (2 of 16), and will not hear again."""

    def __init__(self, lab, write, *plane_flags):
        self.lab, self.write = lab, write
        self.plane = lab.plane("--stale-after", "1h", *plane_flags)
        self.servers = {
            name: lab.constellation(
                name,
                "--fleet",
                self.plane.address,
                "--label",
                f"id={name}",
                "--data-dir",
                lab.directory / name,
                cpu=cpu,
                every="1h",
            )
            for name, cpu in (("a", 8), ("b", 16))
        }
        self.clients = {name: lab.client(server) for name, server in self.servers.items()}
        client = lab.fleet(self.plane)
        wait_for(lambda: len(client.constellations().constellations) == 2, "both to report")

    def submit(self, *flags, code=0, **cpus):
        table = "name,team,cpu_milli,memory_mib\n" + "".join(
            f"{name},ml,{cpu * 1000},1\n" for name, cpu in cpus.items()
        )
        result = self.lab.orbit(
            "submit", "-f", "-", "--fleet", self.plane.address, "-o", "json", *flags, stdin=table, code=code
        )
        self.stderr = result.stderr
        return json.loads(result.stdout)

    def holdings(self):
        return {
            name: [each.mission.name for each in client.snapshot().missions] for name, client in self.clients.items()
        }


@pytest.fixture
def fleet(lab, write):
    return Fleet(lab, write)


def test_a_burst_is_shared_out_by_intents_before_any_new_summary(fleet):
    results = fleet.submit("--now", **{f"m{number}": 8 for number in range(6)})
    assert all(each["hinted"] for each in results)
    assert sorted(each["constellation"] for each in results) == ["a", "a", "b", "b", "b", "b"]


def test_a_refusal_moves_it_down_the_alternatives(fleet):
    fleet.clients["a"].apply([mission("unreported", 8, replicas=2)])
    assert [(each["constellation"], each["hinted"]) for each in fleet.submit(web=4)] == [("b", True)]


@pytest.mark.slow
def test_submitting_again_goes_to_the_same_place_until_it_is_deleted(fleet, lab):
    assert fleet.submit(web=1)[0]["constellation"] == "a"
    assert [(each["constellation"], each["result"]) for each in fleet.submit(web=1)] == [("a", "unchanged")]
    assert [(each["constellation"], each["result"]) for each in fleet.submit(web=12)] == [("a", "changed")]
    fleet.clients["a"].apply([quota("ml", cpu=12)])
    assert "a, where it is, refused" in fleet.submit(web=13, code=1)[0]["reason"]
    lab.orbit("delete", "mission", "web", "--team", "ml", "--fleet", fleet.plane.address)
    assert fleet.submit(web=12)[0]["constellation"] == "b"


@pytest.mark.slow
def test_work_does_not_move_when_its_constellation_is_down_but_follows_it_to_a_new_address(fleet, lab):
    fleet.submit(web=1)
    lab.kill_for_good(fleet.servers["a"])
    assert "work never moves" in fleet.submit(web=1, code=1)[0]["reason"]
    assert fleet.submit(other=1, another=1)[0]["constellation"] == "b"
    moved = lab.constellation("a", "--data-dir", lab.directory / "a")
    (result,) = fleet.submit("--constellation", moved.address, web=1)
    assert (result["address"], result["result"]) == (moved.address, "unchanged")
    lab.kill_for_good(moved)
    assert fleet.submit("--forget", web=1)[0]["constellation"] == "b"


@pytest.mark.slow
def test_work_that_fits_nowhere_now_queues_where_the_backlog_is_least_and_it_could_fit(fleet):
    fleet.clients["a"].apply([mission("full", 8, replicas=2)])
    fleet.clients["b"].apply([mission("backlog", 16, replicas=5)])
    assert fleet.submit("--now", small=4, code=3)[0]["result"] == "no_room"
    results = fleet.submit(small=4, large=12)
    assert [(each["constellation"], each["queued"]) for each in results] == [("a", True), ("b", True)]
    assert "would not fit even on empty nodes" in fleet.submit(huge=17, code=3)[0]["reason"]
    assert fleet.holdings() == {"a": ["full", "small"], "b": ["backlog", "large"]}


def test_a_team_over_budget_stops_unless_told_to_go_on(lab, write):
    fleet = Fleet(lab, write, "--budgets", write("budgets.yaml", "teams: {ml: {cpu: 3}}"))
    assert [each["result"] for each in fleet.submit(one=3, two=1, three=1, code=4)] == ["created", "over_budget"]
    assert "over its budget for cpu" in fleet.stderr
    assert "1 later Mission not submitted" in fleet.stderr
    assert fleet.submit("--ignore-budget", two=1)[0]["hinted"]
    assert not fleet.clients["a"].apply([mission("direct", team="ml")])[0].refusal


def test_without_the_plane_it_uses_what_it_last_saw_says_why_and_keeps_to_its_terms(fleet):
    fleet.submit(first=1)
    fleet.plane.kill()
    assert fleet.submit("--selector", "id=a", second=1)[0]["constellation"] == "a"
    assert "no hint: the fleet plane" in fleet.stderr
    fleet.clients["b"].set_standing(Standing(maintenance="moving"))
    assert fleet.submit(third=1)[0]["constellation"] == "a"


def test_with_no_plane_and_nothing_remembered_it_says_what_to_do(fleet):
    fleet.plane.kill()
    assert "name one with --constellation" in fleet.submit(web=1, code=5)[0]["reason"]
    assert fleet.submit("--constellation", fleet.servers["b"].address, web=1)[0]["constellation"] == "b"


def test_several_processes_submitting_one_mission_make_one(fleet):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: fleet.submit(web=6)[0]["constellation"], range(4)))
    assert len(set(results)) == 1
    assert sorted(fleet.holdings().values()) == [[], ["web"]]


@pytest.mark.slow
def test_after_an_unknown_outcome_it_retries_only_there_and_then_exits_naming_it(lab, write):
    real, other = lab.constellation("a"), lab.constellation("b")
    proxy = LossyProxy(real.address, replies_to_lose=3)
    with serving(proxy) as address:

        def submit(cpu_milli, *named, code=0):
            table = write("w.csv", f"name,cpu_milli,memory_mib\nweb,{cpu_milli},1")
            return lab.orbit("submit", "-f", table, "--constellation", ",".join(named), code=code)

        assert "may or may not be in a" in submit(1000, address, other.address, code=6).stderr
        assert submit(2000, other.address, address).stdout == "Mission default/web -> a (changed)\n"
    assert len(proxy.request_ids) == 5
    assert len(set(proxy.request_ids[:4])) == 1
    assert [each.requests["cpu"] for each in lab.client(real).snapshot().capsules] == [2000]
    assert not lab.client(other).snapshot().missions


def test_a_hint_that_pairs_a_name_with_anothers_address_is_not_followed(lab):
    a, b = lab.constellation("a"), lab.constellation("b")
    with serving(LyingPlane(hint={"constellation": "b\x1b[2J", "address": a.address})) as plane:
        flags = ("--fleet", plane, "--constellation", b.address)
        result = lab.orbit("submit", "-f", "-", *flags, stdin="name,cpu_milli,memory_mib\nweb,1,1")
    assert result.stdout == "Mission default/web -> b (created)\n"
    assert "that address is a's" in result.stderr
    assert "\x1b" not in result.stderr


def test_a_manifests_priority_class_travels_with_its_work(lab, write):
    server = lab.constellation("a")
    text = "kind: PriorityClass\nname: high\nvalue: 7\n---\nkind: Quota\nhard: {pods: 0}\n---\n"
    text += "kind: Mission\nname: web\npriority_class: high\nmodules: [{}]"
    submit = ("submit", "-f", write("m.yaml", text), "--constellation", server.address)
    assert "cannot take Quota default (--skip-unsupported" in lab.orbit(*submit, code=1).stderr
    assert not lab.client(server).snapshot().missions
    assert "left out" in lab.orbit(*submit, "--skip-unsupported").stderr
    assert lab.client(server).snapshot().missions[0].priority == 7


def test_a_program_submits_as_the_command_does_and_shares_its_memory(fleet):
    terms = SubmitTerms(planes=[fleet.plane.address], now=True, state_dir=fleet.lab.directory / "state")
    fits, too_big = submit([mission("fits", team="ml", cpu=12), mission("big", team="ml", cpu=17)], terms)
    assert (fits.constellation, fits.effect, fits.failure) == ("b", Effect.CREATED, None)
    assert (too_big.effect, too_big.failure) == (None, SubmitFailure.NO_ROOM)
    (again,) = fleet.submit(fits=1)
    assert (again["constellation"], again["hinted"]) == ("b", False)


def test_a_mission_that_has_been_removed_is_new_work_with_a_hint_and_a_budget(lab, write):
    fleet = Fleet(lab, write, "--budgets", write("budgets.yaml", "teams: {ml: {cpu: 10}}"))
    (first,) = fleet.submit(job=4)
    fleet.clients[first["constellation"]].delete(Ref(Kind.MISSION, "job", "ml"))  # As retention does.
    assert "over its budget" in fleet.submit(job=12, code=4)[0]["reason"]
    assert fleet.submit(job=4)[0]["hinted"]


@pytest.mark.slow
def test_a_typed_constellation_or_selector_is_obeyed_or_refused_whatever_a_profile_or_an_earlier_run_says(lab, write):
    fleet = Fleet(lab, write)
    lab.orbit("profile", "save", "work", "--fleet", fleet.plane.address)
    lab.orbit("profile", "use", "work")
    at = {name: ("--constellation", server.address) for name, server in fleet.servers.items()}

    def submit(name, *flags, code=0):
        return lab.orbit("submit", "-f", "-", *flags, stdin=f"name,cpu_milli,memory_mib\n{name},1000,1", code=code)

    submit("to-a", *at["a"]), submit("to-b", *at["b"]), submit("to-a", *at["a"]), submit("to-a", "--selector", "id=a")
    assert "it is in a (" in (said := submit("to-a", *at["b"], code=1).stderr)
    assert "and not in the Constellation that was named" in said
    assert "whose labels do not match the selector" in submit("to-a", "--selector", "id=b", code=1).stderr
    assert "do not match the selector" in submit("new", *at["a"], "--selector", "id=b", code=1).stderr
    assert fleet.holdings() == {"a": ["to-a"], "b": ["to-b"]}


def test_work_that_is_past_its_quota_is_told_the_numbers_and_not_that_there_is_no_room(lab):
    plane = lab.plane()
    lab.client(lab.constellation("a", "--fleet", plane.address)).apply([quota(cpu=4), mission("first", 3)])
    fleet = ("--fleet", plane.address)
    hint = wait_for(
        lambda: (r := lab.orbit("hint", "--cpu", 2, *fleet, code=None)).stdout.count("quota") and r, "a report"
    )
    result = lab.orbit("submit", "-f", "-", *fleet, stdin="name,cpu_milli,memory_mib\nbig,2000,1", code=1)
    assert "requests.cpu needs 2 more, with 3 of 4 used" in result.stderr
    assert "needs requests.cpu 2, with 1 left" in hint.stdout.splitlines()[0]
    assert "room" not in hint.stdout + result.stderr


def test_a_chain_in_a_file_lands_in_one_constellation_in_whatever_order_it_is_written(lab, write):
    fleet = Fleet(lab, write)
    links = [
        {"kind": "Mission", "name": f"step-{number}", "after": [f"step-{number - 1}"] * bool(number)}
        | {"modules": [{"restart": "Never", "requests": {"cpu": 7}}]}
        for number in (3, 1, 0, 2)
    ]
    lab.orbit("submit", "-f", write("chain.json", json.dumps(links)), "--fleet", fleet.plane.address)
    assert sorted(map(len, fleet.holdings().values())) == [0, 4]
    links[2]["after"] = ["step-3"]
    said = lab.orbit(
        "submit", "-f", write("loop.json", json.dumps(links)), "--fleet", fleet.plane.address, code=1
    ).stderr
    assert ("loop.json" in said, "makes a cycle: step-" in said) == (True, True)
