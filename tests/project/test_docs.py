"""The `sh`, `python` and `yaml` blocks in the docs run as written, on free ports. A `text` block is the output."""

import getpass
import re
import shlex
import subprocess
import sys

import pytest

from orbit_api import read_files
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT

MANUAL = [ROOT / "docs" / each for each in re.findall(r"- (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(), re.M)]
OTHER_PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "deploy" / "README.md"]
PAGES = [*OTHER_PAGES, *MANUAL]


def test_the_examples_work_as_pasted(lab, grpcurl, write, monkeypatch):
    addresses, output, ran = {}, "", []
    (lab.directory / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(lab.directory)
    lab.working_dir = lab.directory
    for page in PAGES:
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
            if language == "text":
                assert output == block, page
            elif language == "yaml":
                assert read_files(write("example.yaml", block)).specs
            elif language == "python":
                program = [sys.executable, "-c", readdress(block, addresses)]
                assert subprocess.check_output(program, env=lab.environment, timeout=60)
            for line in block.splitlines() if language == "sh" else ():
                if not (line in ran and re.search(" serve | node run ", line)):
                    output = run(lab, line, addresses)
                ran.append(line)
    assert len(ran) > 40


def readdress(text, addresses):
    return re.sub(r"127\.0\.0\.1:74\d\d", lambda match: addresses.get(match[0], "127.0.0.1:0"), text)


def run(lab, line, addresses):
    program, *words = shlex.split(readdress(line, addresses))
    if program != "orbit":
        return subprocess.check_output([program, *words], text=True, timeout=60)
    if words[:2] == ["node", "run"]:
        lab.serve(
            *words,
            "--user",
            getpass.getuser(),
            "--data-dir",
            lab.directory / "agents" / words[-1].replace("/", "-"),
            "--work-dir",
            lab.directory,
        ).await_event("joined")
        return ""
    if "serve" not in words:
        return lab.orbit(*words).stdout
    server = lab.serve(*words)
    addresses[re.search(r"--listen (\S+)", line)[1]] = server.address
    if "--fleet" in words:
        wait_for(lambda: lab.json("get", "constellations", "--fleet", words[words.index("--fleet") + 1]), "a report")
    return ""


def test_links_into_the_manual_lead_somewhere():
    """MkDocs checks the links within it."""
    for page in OTHER_PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            text = (page.parent / (target or page.name)).read_text(errors="replace")
            headings = [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall("^#+ (.*)", text, re.M)
            ]
            assert not anchor or anchor in headings, (page, target, anchor)


def test_the_source_files_that_pages_name_exist():
    folders = "benchmarks|constellation|deploy|examples|fleet|orbit_api|orbit_cli|proto|tests"
    named = {path for page in PAGES for path in re.findall(rf"`((?:{folders})/[\w./-]*)`", page.read_text())}
    assert len(named) > 20
    assert [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.slow
def test_the_commands_for_slurm_users_work_in_their_order(rig, lab, write):
    rig.agent("n1", "--gpu", 1, "--label", "disk=ssd")
    lab.working_dir = write("work/job.sh", "sleep 600").parent
    mended = lab.directory / "mended"
    write("work/task.sh", f"until [ -e {mended} ]; do sleep 0.1; done; echo task $JOB_COMPLETION_INDEX")
    said = {}
    for slurm, command in re.findall(
        r"^\| `(.*)` \| `orbit (.*)` \|$", (ROOT / "docs/guides/from-slurm.md").read_text(), re.M
    ):
        if slurm == "scontrol requeue ID":
            mended.touch()
        variables = {"ORBIT_CONSTELLATION": rig.server.address, "LOGNAME": "ada"}
        said[slurm] = lab.orbit(*shlex.split(command), stdin="exit\n", **variables).stdout
    assert len(said) == 30
    assert said["cat slurm-ID_7.out"] == "task 7\n"
    assert "nightly in lab cancelled" in said["scancel -u ada"]
    assert said["sacct -j ID -P"].count(",Succeeded,") == 30
