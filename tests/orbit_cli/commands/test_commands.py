import json
import signal

import pytest

from orbit_api import InvalidInput, Operator, Taint, TaintEffect, Toleration
from orbit_cli.demo.processes import wait_for
from orbit_cli.flags import options, times
from tests.harness.making import mission

SHOP = """\
kind: Quota
team: shop
hard: {cpu: 30}
---
kind: Mission
name: web
team: shop
modules: [{replicas: 3, requests: {cpu: 6, memory: 1Gi}}]
"""


def test_a_missions_life_in_one_constellation(lab, write):
    server, file = lab.constellation("c"), write("shop.yaml", SHOP)
    lab.environment["ORBIT_CONSTELLATION"] = server.address
    assert lab.orbit("apply", "-f", file, "--dry-run").stdout.endswith("Mission shop/web created (dry run)\n")
    assert lab.json("get", "missions") == []
    assert "2 capsules placed, 1 Pending" in lab.orbit("apply", "-f", file, "--wait").stdout
    assert {each["result"] for each in lab.json("apply", "-f", file)} == {"unchanged"}

    waiting = lab.json("get", "capsules")[2]
    assert (
        waiting.items()
        >= {
            "name": "web-2",
            "mission": "web",
            "team": "shop",
            "node": "",
            "state": "Pending",
            "qos": "Burstable",
            "requests": {"cpu": "6", "memory": "1Gi"},
            "reason": "0 of 2 nodes fit: 2 short of cpu (needs 6, most free 2)",
        }.items()
    )
    assert lab.json("get", "nodes")[0]["allocatable"] == {"cpu": "8", "memory": "64Gi", "pods": "1000"}
    assert "requests.cpu 18/30" in lab.orbit("get", "quotas").stdout
    assert waiting["reason"] in lab.orbit("describe", "mission", "web", "--team", "shop").stdout
    assert "team shop has one of that name" in lab.orbit("describe", "web", code=1).stderr

    assert "would exceed its quota" in lab.orbit("scale", "web", "--team", "shop", "--replicas", 6, code=1).stderr
    lab.orbit("scale", "mission", "web", "--team", "shop", "--replicas", 1)
    assert "1 capsule left it" in lab.orbit("drain", "c-n0").stdout
    assert [each["node"] for each in lab.json("describe", "node", "c-n1")["capsules"]] == ["c-n1"]
    lab.orbit("uncordon", "c-n0")
    lab.orbit("cordon", "node", "c-n1")
    assert [each["cordoned"] for each in lab.json("get", "nodes")] == [False, True]
    lab.orbit("delete", "mission", "web", "--team", "shop")
    assert lab.json("get", "capsules") == []


@pytest.mark.slow
def test_delete_takes_away_a_files_missions_and_nothing_else(lab, write):
    server, file = lab.constellation("c"), write("shop.yaml", SHOP)
    lab.environment |= {"ORBIT_CONSTELLATION": server.address, "ORBIT_FILE": str(file)}
    lab.orbit("apply", "-f", file, "-f", other := write("other.yaml", "{kind: Mission, name: other, modules: [{}]}"))
    for words in ((), ("mission",), ("mission", "web", "-f", file)):
        assert "either a kind and a name, or -f" in lab.orbit("delete", *words, code=2).stderr
    assert "bad.yaml" in lab.orbit("delete", "-f", file, "-f", write("bad.yaml", "kind: Mision"), code=1).stderr

    quota = write("quota.yaml", SHOP.partition("---")[0])
    assert "quota.yaml: holds no Mission" in lab.orbit("delete", "-f", quota, code=1).stderr

    done = lab.orbit("delete", "-f", file)
    assert (done.stdout, "1 other object left alone" in done.stderr) == ("Mission shop/web deleted from c\n", True)
    assert ([each["name"] for each in lab.json("get", "missions")], len(lab.json("get", "quotas"))) == (["other"], 1)

    partly = lab.orbit("delete", "-f", other, "-f", file, code=1)
    assert partly.stdout == "Mission default/other deleted from c\n"
    assert "Mission shop/web not deleted" in partly.stderr


def test_apply_lists_each_refusal_admits_the_rest_and_shows_progress(lab, write):
    server = lab.constellation("c")
    rows = "".join(f"m{number},t,1,1\n" for number in range(2502))
    files = (
        "-f",
        write("w.csv", f"name,team,cpu_milli,memory_mib\n{rows}"),
        "-f",
        "-",
        "--constellation",
        server.address,
    )
    result = lab.orbit("apply", *files, stdin="{kind: Quota, team: t, hard: {pods: 2500}}", code=1)
    assert result.stdout == "2501 created, 2 refused\n"
    assert "applying: 2000 of 2503" in result.stderr
    assert "Mission t/m2501 refused: team t would exceed its quota" in result.stderr
    assert (
        lab.orbit("apply", *files, stdin="{kind: Quota, team: t, hard: {pods: 2502}}").stdout
        == "1 changed, 2500 unchanged, 2 created\n"
    )


def test_a_file_is_validated_whole_before_any_of_it_is_sent(lab, write):
    server, file = lab.constellation("c"), write("shop.yaml", SHOP.replace("1Gi", "400m"))
    error = lab.orbit("apply", "-f", file, "--constellation", server.address, code=1).stderr
    assert (
        error
        == f"error: {file}, line 8: modules[0].requests.memory: 400m is thousandths of a byte; did you mean 400Mi?\n"
    )
    assert not lab.client(server).snapshot().quotas


@pytest.mark.slow
def test_missions_are_found_across_the_fleet_with_the_plane_down_and_the_silent_are_named(lab):
    plane = lab.plane()
    servers = {name: lab.constellation(name, "--fleet", plane.address) for name in "abc"}
    for name, server in servers.items():
        lab.client(server).apply([mission(f"in-{name}"), mission("everywhere")])
    lab.environment["ORBIT_FLEET"] = plane.address
    wait_for(lambda: len(lab.json("get", "constellations")) == 3, "all to report")
    plane.kill()
    servers["c"].process.send_signal(signal.SIGSTOP)

    result = lab.orbit("get", "missions", "-o", "json")
    found = {(each["constellation"], each["name"]) for each in json.loads(result.stdout)}
    assert found == {("a", "in-a"), ("a", "everywhere"), ("b", "in-b"), ("b", "everywhere")}
    assert f"c ({servers['c'].address}) did not answer" in result.stderr
    servers["c"].kill()
    assert lab.json("describe", "in-b")["constellation"] == "b"
    assert "unless it is in c (" in lab.orbit("delete", "mission", "in-c", code=1).stderr
    assert "choose with --constellation" in lab.orbit("delete", "mission", "everywhere", code=1).stderr
    assert lab.orbit("delete", "mission", "everywhere", "--constellation", servers["b"].address).stdout.endswith(
        "from b\n"
    )
    assert lab.orbit("delete", "mission", "in-a").stdout.endswith("from a\n")


@pytest.mark.slow
def test_hint_has_its_own_exit_code_for_each_way_of_having_none(lab, write):
    plane = lab.plane("--budgets", write("budgets.yaml", "teams: {ml: {cpu: 1}}"))
    lab.constellation("c", "--fleet", plane.address)
    lab.environment["ORBIT_FLEET"] = plane.address
    wait_for(lambda: lab.json("get", "constellations"), "a report")
    assert (
        lab.orbit("hint", "--cpu", 8, "--replicas", 2, "--toleration", "a=b:NoSchedule", "-o", "name").stdout == "c\n"
    )
    assert lab.json("hint", "--memory", "1Gi")["hint"]["score"] == 1
    assert "room for 2 of 3 replicas" in lab.orbit("hint", "-f", write("shop.yaml", SHOP), code=3).stdout
    assert lab.orbit("hint", "--cpu", 9, "-o", "name", code=3).stdout == ""
    assert "over its budget" in lab.orbit("hint", "--cpu", 2, "--team", "ml", code=4).stdout
    assert "cpu: 'two' is not a quantity" in lab.orbit("hint", "--cpu", "two", code=1).stderr
    plane.kill()
    assert plane.address in lab.orbit("hint", "--cpu", 1, code=5).stderr


@pytest.mark.parametrize(
    ("text", "seconds"), [("500ms", 0.5), ("15s", 15), ("1h30m", 5400), ("1-02:30:00", 95400), ("2.5", 2.5)]
)
def test_lengths_of_time(text, seconds):
    assert times.seconds(text, "--flag") == seconds


@pytest.mark.parametrize("text", ["", "0s", "-1s", "soon", "1w", "nan"])
def test_a_bad_length_of_time_names_its_flag(text):
    with pytest.raises(InvalidInput, match=r"--flag: .* is not a length of time"):
        times.seconds(text, "--flag")


def test_taints_and_tolerations_are_spelled_as_kubectl_spells_them():
    spelled, never = ["a,b=", "c=d:NoExecute"], TaintEffect.NO_EXECUTE
    assert options.taints(spelled, "--taint") == (Taint("a"), Taint("b"), Taint("c", "d", never))
    tolerations = Toleration("a", Operator.EXISTS), Toleration("b"), Toleration("c", value="d", effect=never)
    assert options.tolerations(spelled, "--toleration") == tolerations
    with pytest.raises(InvalidInput, match="--taint: 'Never' is not one of NoSchedule"):
        options.taints(["a:Never"], "--taint")


@pytest.mark.slow
def test_tables_show_a_resource_that_has_no_column(lab, write):
    plane = lab.plane().address
    at = "--constellation", lab.constellation("c", "--fleet", plane).address
    board = "kind: Node\nname: board\ncapacity: {cpu: 1, memory: 1Gi, fpga: 2}\n"
    lab.orbit(
        "apply",
        "-f",
        write("a.yaml", board + "---\nkind: Mission\nname: m\nmodules: [{requests: {fpga: 1}}]"),
        "--wait",
        *at,
    )
    assert "fpga 1/2" in lab.orbit("describe", "node", "board", *at).stdout
    wait_for(lambda: "fpga 1" in lab.orbit("get", "consumption", "--fleet", plane).stdout, "a report")
