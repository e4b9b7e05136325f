"""Runs as root inside the guest, on its cgroups. The file's name keeps pytest from collecting it anywhere else."""

import os
import sys
import tempfile
from pathlib import Path

from orbit_api import Kind, Ref, Restart
from orbit_cli.demo.processes import Server, wait_for
from tests.harness.making import amounts, work

ROOT = Path("/sys/fs/cgroup/orbit")
PATIENCE_S = 300  # The guest is emulated.
Server.patience_s = PATIENCE_S


def tree():
    return {Path(folder) for folder, _, _ in os.walk(ROOT.parent)} - {ROOT.parent}


def test_real_throttling_and_an_oom_kill(rig):
    assert "orbit-guest" in Path("/proc/cmdline").read_text().split()
    (ROOT.parent / "cgroup.subtree_control").write_text("+cpu +memory")
    ROOT.mkdir()
    work_dir = tempfile.mkdtemp()
    Path(work_dir).chmod(0o755)
    # As systemd starts a service with Delegate=yes: inside its own cgroup.
    (ROOT / "cgroup.procs").write_text("0")
    agent = rig.lab.serve(
        *("node", "run", "--name", "n1", *rig.at, "--cgroup-root", ROOT, "--work-dir", work_dir),
        *("--data-dir", rig.lab.directory / "agents" / "n1"),
    )
    (ROOT.parent / "cgroup.procs").write_text("0")
    agent.await_event("joined")

    capped = {"requests": amounts(cpu="100m"), "limits": amounts(cpu="200m", memory="64Mi")}
    rig.apply(work("spinner", "sh", "-c", "while :; do :; done", payload=capped))
    rig.until("spinner", lambda each: each.execution.usage and each.execution.usage.throttled.seconds >= 3, PATIENCE_S)
    (spinner,) = ROOT.glob("capsule-*/payload-0")
    settings = [(spinner / name).read_text().strip() for name in ("cpu.weight", "cpu.max", "memory.max")]
    assert settings == ["17", "20000 100000", str(64 << 20)]
    samples = {}

    def ten_samples():
        usage = rig.capsules("spinner")[0].execution.usage
        samples[usage.sample] = usage.cpu_milli
        return len(samples) >= 10

    wait_for(ten_samples, "samples", PATIENCE_S)
    assert 100 < sum(samples.values()) / len(samples) < 300, samples

    # tail holds all of its input while it waits for the end of a line.
    rig.apply(work("hog", "tail", "/dev/zero", payload={"limits": amounts(memory="64Mi")}, restart=Restart.NEVER))
    hog = rig.until("hog", lambda each: each.finished, PATIENCE_S)
    assert (hog.reason, hog.execution.exit_code) == ("OOMKilled: it went over the memory limit of 64Mi", 137)
    assert "oom_kill 0" not in (ROOT / "memory.events").read_text().splitlines()
    assert rig.ready("spinner").execution.restarts == 0
    assert rig.client.snapshot(Kind.NODE).node_usage[0].notes == ()

    rig.client.delete(Ref(Kind.MISSION, "spinner"))
    wait_for(lambda: tree() == {ROOT, ROOT / "agent"}, "the capsules' cgroups to go", PATIENCE_S)
    print(f"mean of a spinner capped at 200m: {sum(samples.values()) // len(samples)}m", file=sys.stderr)
