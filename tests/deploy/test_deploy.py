import json
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import free_addresses
from tests.harness.lab import ROOT, program

DEPLOY = ROOT / "deploy"


def on_free_ports(texts):
    ports = sorted({port for text in texts for port in re.findall(r":([78]4\d\d)\b", text)})
    addresses = dict(zip(ports, free_addresses(len(ports)), strict=True))
    return [re.sub(r"[\w.-]+:([78]4\d\d)\b", lambda match: addresses[match[1]], text) for text in texts]


def test_what_the_dockerfile_copies_builds_a_whole_wheel(tmp_path):
    text = (DEPLOY / "Dockerfile").read_text()
    for *sources, target in map(str.split, re.findall(r"^COPY (?!--)(.*)", text, re.MULTILINE)):
        for source in sources:
            (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, tmp_path / target)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=tmp_path, check=True)
    names = set(zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))).namelist())
    assert {
        "fleet/server/page/fleet.html",
        "orbit_api/net/pages/static/page.js",
        "orbit_api/v1/descriptors.binpb",
        "orbit_cli/main.py",
        "constellation/server/serve.py",
    } <= names
    assert int(re.findall(r"^USER (\d+)", text, re.MULTILINE)[-1]) > 0


@pytest.mark.slow
def test_the_compose_files_commands_form_a_fleet(lab):
    config = subprocess.check_output(
        [program("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--format", "json"]
    )
    services = json.loads(config)["services"]
    assert {port["host_ip"] for each in services.values() for port in each["ports"]} == {"127.0.0.1"}
    lines = on_free_ports([shlex.join(each["command"]) for each in services.values()])
    servers = {
        name: lab.serve(
            *shlex.split(
                line.replace("/examples", f"{ROOT}/examples").replace("/var/lib/orbit", str(lab.directory / name))
            )
        )
        for name, line in zip(services, lines, strict=True)
    }
    for plane in (servers["plane-1"], servers["plane-2"]):
        wait_for(lambda plane=plane: len(lab.fleet(plane).constellations().constellations) == 3, "three reports")
    assert "by hint" in lab.orbit("submit", "-f", "examples/training.yaml", "--fleet", plane.address).stdout


@pytest.mark.slow
def test_the_systemd_units_verify_and_their_commands_run(lab, tmp_path):
    units = sorted(DEPLOY.glob("systemd/*.service"))
    for unit in units:
        (tmp_path / unit.name).write_text(unit.read_text().replace("/opt/orbit/bin", str(Path(sys.executable).parent)))
    result = subprocess.run(
        [program("systemd-analyze"), "verify", *(tmp_path / each.name for each in units)],
        capture_output=True,
        text=True,
    )
    complaints = [line for line in result.stderr.splitlines() if "orbit-" in line]
    assert (result.returncode, complaints) == (0, [])

    units = [unit for unit in units if "EnvironmentFile" in unit.read_text()]
    files = on_free_ports(
        [
            (DEPLOY / "systemd" / Path(re.search("EnvironmentFile=(.*)", unit.read_text())[1]).name).read_text()
            for unit in units
        ]
    )
    for unit, text in zip(units, files, strict=True):
        words = re.search(r"ExecStart=\S+ (\w+ \w+)", unit.read_text())[1].split()
        variables = (
            text.replace("/var/lib/orbit/node", f"{tmp_path}/agents/n").replace("/var/lib/orbit", str(tmp_path)).split()
        )
        assert {each.split("=")[0] for each in variables} <= set(
            re.findall(r"ORBIT_\w+", lab.orbit(*words, "--help").stdout)
        )
        lab.program = ("env", *variables, sys.executable, "-m", "orbit_cli")
        plane = lab.serve(*words)
    wait_for(
        lambda: any(each.summary.node_count for each in lab.fleet(plane).constellations().constellations), "the node"
    )
