"""A job runs as whoever submitted it, and one user cannot reach another's. These need root."""

import subprocess
import sys

import pytest

from orbit_cli.demo.processes import ORBIT
from orbit_cli.slurm.programs import source_of, write_programs
from tests.harness.accounts import GROUP, UIDS, as_account, make_accounts
from tests.harness.rig import Rig, lines_of

pytestmark = pytest.mark.slow


@pytest.fixture
def rig(lab, shared, monkeypatch):
    make_accounts(shared)
    monkeypatch.setenv("PYTHONPATH", str(shared))
    write_programs(shared / "bin")
    return Rig(lab, "--allow-group", GROUP)


@pytest.fixture
def by(rig, shared):
    def by(name, program, *words, code=0, **variables):
        variables |= {"PYTHONPATH": str(shared), "ORBIT_CONSTELLATION": rig.server.address, "HOME": str(shared / name)}
        start = ["-m", "orbit_cli"] if program == "orbit" else ["-c", source_of(program)]
        command = [*as_account(name), sys.executable, *start, *words]
        done = subprocess.run(
            command,
            env=variables | {"PATH": "/usr/bin:/bin"},
            cwd=shared / name,
            capture_output=True,
            text=True,
            timeout=60,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return (done.stderr if code else done.stdout).strip()

    return by


def test_a_job_needs_a_node_that_runs_it_as_its_submitter_and_opens_its_files_as_them(rig, by, shared):
    rig.agent("n1", "--work-dir", shared)
    assert "--user-accounts" in by("ada", "sbatch", "--wrap", "true", code=1)
    rig.agent("n2", "--user", "", "--user-accounts", "--work-dir", shared)
    by("ada", "sbatch", "-W", "-o", "out", "--wrap", "id -u")
    assert (shared / "ada/out").read_text() == f"{UIDS['ada']}\n"
    assert (shared / "ada/out").stat().st_uid == UIDS["ada"]
    assert by("ada", "srun", "-Q", "id", "-u") == str(UIDS["ada"])

    (shared / "roots").write_text("precious")
    (shared / "ada/link").symlink_to(shared / "roots")
    by("ada", "sbatch", "-W", "-J", "sly", "-o", "link", "--wrap", "true", code=1)
    assert (shared / "roots").read_text() == "precious"
    assert by("ada", "sacct", "-nXP", "--name", "sly", "-o", "State") == "FAILED"


def test_a_teammate_cannot_enter_signal_or_borrow_a_users_job(rig, by, shared):
    rig.agent("n1", "--user", "", "--user-accounts", "--work-dir", shared)
    job = by("ada", "sbatch", "--parsable", "-o", "out", "--wrap", "echo up; exec sleep 99", PASSWORD="hunter2")
    lines_of(shared / "ada/out", 1)
    assert by("bob", "squeue", "-h", "-o", "%u %T") == "ada RUNNING"
    for words in (
        ("scancel", job),
        ("scancel", "-s", "USR1", job),
        ("scontrol", "requeue", job),
        ("srun", "--jobid", job, "env"),
    ):
        assert "ada" in by("bob", *words, code=1), words
    assert "ada" in by("bob", "orbit", "port-forward", "--team", GROUP, job, "0:80", code=1)
    copy = by("bob", "orbit", "get", "missions", "--team", GROUP, "-o", "yaml")
    (shared / "bob/copy.yaml").write_text(copy.replace("name: wrap-", "name: copy-"))
    assert "came from a listing" in by("bob", "orbit", "apply", "-f", "copy.yaml", code=1)
    (shared / "bob/claim.yaml").write_text(
        f"{{kind: Mission, name: claim, team: {GROUP}, modules: "
        "[{restart: Never, account: ada, account_verified: true, payloads: [{command: [id]}]}]}"
    )
    assert "no node can run work as ada" in by("bob", "orbit", "apply", "-f", "claim.yaml", code=1)
    assert by("bob", "squeue", "-h", "-o", "%u %T") == "ada RUNNING"


def test_one_user_needs_no_root_and_their_job_can_submit_another(lab, shared, monkeypatch):
    make_accounts(shared)
    monkeypatch.setenv("PYTHONPATH", str(shared))
    write_programs(shared / "bin")
    home, own = shared / "ada", lab.running((*as_account("ada"), *ORBIT))
    server = own.constellation("c", "--data-dir", home / "c", nodes=0)
    flags = "--constellation", server.address, "--data-dir", home / "n", "--work-dir", home, "--stop-on-exit"
    (agent := own.serve("node", "run", *flags, "--cpu", 2)).await_event("joined")
    variables = {"PYTHONPATH": str(shared), "ORBIT_CONSTELLATION": server.address, "PATH": "/usr/bin:/bin"}
    for name in ("sbatch", "srun"):  # These heed PYTHONPATH, and so know the accounts.
        (shared / "bin" / name).write_text(f"#!{sys.executable}\n{source_of(name)}")
    inner = f"{shared}/bin/sbatch -Q -W -o inner --wrap '{shared}/bin/srun id -u'"
    command = [*as_account("ada"), shared / "bin/sbatch", "-W", "-o", "outer", "--wrap", inner]
    done = subprocess.run(command, env=variables, cwd=home, capture_output=True, timeout=60)
    assert [(home / each).read_text() for each in ("outer", "inner")] == ["", f"{UIDS['ada']}\n"], done.stderr
    agent.process.terminate()
    agent.process.wait(30)
