import json
import re
import shlex
import subprocess
import sys

import pytest
import typer

from constellation.core.scheduler.placement.policies.catalogue import POLICIES
from orbit_api import Kind, Ref
from orbit_cli.demo.processes import wait_for
from orbit_cli.flags.server_options import POLICY_HELP
from orbit_cli.main import command_tree
from tests.harness.etcd import free_addresses
from tests.harness.making import mission


def commands(group, *words):
    for name, command in group.commands.items():
        yield from commands(command, *words, name) if hasattr(command, "commands") else [((*words, name), command)]


def test_every_command_has_an_example_that_parses():
    found = list(commands(command_tree()))
    assert len(found) > 30
    for words, command in found:
        example = shlex.split(command.help.partition("Example: ")[2])
        assert example[: len(words) + 1] == ["orbit", *words]
        command.make_parser(typer.Context(command)).parse_args(example[len(words) + 1 :])


def test_version_and_completion(lab):
    assert lab.orbit("--version").stdout.startswith("orbit 0.")
    completed = lab.orbit(_ORBIT_COMPLETE="complete_bash", COMP_WORDS="orbit constellation ba", COMP_CWORD="2")
    assert completed.stdout.split() == ["backup"]


@pytest.mark.slow
def test_get_watch_tells_each_change_and_outlasts_a_restart(rig):
    rig.apply(mission("a"))
    table, lines = rig.start("get", "missions", "--watch"), rig.start("get", "missions", "-w", "-o", "json")
    assert [table.stdout.readline().split()[0] for _ in range(2)] == ["NAME", "a"]
    assert json.loads(lines.stdout.readline())["pending"] == 1
    rig.client.scale("a", 3)
    assert json.loads(lines.stdout.readline())["pending"] == 3
    rig.server.kill()
    assert "still watching" in lines.stderr.readline()
    rig.restart()
    rig.client.delete(Ref(Kind.MISSION, "a"))
    assert json.loads(lines.stdout.readline())["deleted"]
    assert any(line.endswith("(gone)\n") for line in table.stdout)


def test_the_fallback_serves_only_when_no_plane_answers_or_knows_of_any_cluster(lab):
    plane, arn = lab.plane(), "arn:aws:eks:eu-west-1:1:cluster/a"
    asking = ("hint", "--cpu", "9", "-o", "name", "--fallback", f"{arn},b", "--fleet", plane.address)
    assert lab.orbit(*asking).stdout == f"{arn}\n"
    lab.constellation("small", "--fleet", plane.address)
    wait_for(lambda: lab.fleet(plane).constellations().constellations, "a report")
    assert lab.orbit(*asking, code=3).stdout == ""
    plane.kill()
    assert lab.orbit(*asking).stdout == f"{arn}\n"


def test_a_hint_imports_no_other_command_and_no_server(lab):
    asked = [sys.executable, "-v", "-m", "orbit_cli", "hint", "--cpu", "1", "--fleet", lab.plane().address]
    said = subprocess.run(asked, capture_output=True, text=True, timeout=60)
    imported = set(re.findall(r"^import '([\w.]+)'", said.stderr, re.MULTILINE))
    assert "no hint" in said.stdout
    commands = {name for name in imported if name.startswith("orbit_cli.commands.")}
    assert commands == {"orbit_cli.commands.hint", "orbit_cli.commands.exits"}
    assert not imported & {"constellation", "fleet", "numpy", "structlog", "yaml"}


def test_the_help_names_every_policy():
    assert set(re.findall(r"[\w-]+", POLICY_HELP)) - {"or"} == set(POLICIES)


def test_a_proxy_in_the_environment_is_not_used_for_loopback(lab):
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "grpc_proxy"), f"http://{free_addresses(1)[0]}")
    at = ("--constellation", lab.constellation("c").address)
    assert len(lab.json("get", "nodes", *at, no_proxy="", no_grpc_proxy="", **proxies)) == 2
