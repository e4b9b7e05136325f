"""Runs as a service inside the guest, whose first process is systemd. It starts the agent from the shipped units."""

import subprocess
import sys
from pathlib import Path

from orbit_api import Restart
from orbit_cli.demo.processes import Server
from tests.harness.lab import ROOT
from tests.harness.making import amounts, work
from tests.harness.rig import Rig

PATIENCE_S = 300  # The guest is emulated.
Server.patience_s = PATIENCE_S


def systemctl(*words):
    return subprocess.run(["systemctl", *words], capture_output=True, text=True, check=True).stdout.strip()


def test_the_agents_unit_restarts_while_capsules_run(lab):
    assert "orbit-guest" in Path("/proc/cmdline").read_text().split()
    rig, variables = Rig(lab, "--collect-every", "5s"), Path("/run/node.env")
    variables.write_text(f"ORBIT_CONSTELLATION={rig.server.address}\nORBIT_DATA_DIR=/var/lib/orbit/node\n")
    with variables.open("a") as file:
        file.write("ORBIT_WORK_DIR=/var/tmp\n")
    for name in ("orbit-node.service", "orbit-capsules.service"):
        text = (ROOT / "deploy" / "systemd" / name).read_text().replace("/etc/orbit/node.env", str(variables))
        Path("/run/systemd/system", name).write_text(text.replace("/opt/orbit/bin", str(Path(sys.executable).parent)))
    systemctl("daemon-reload")
    systemctl("start", "orbit-node")

    rig.apply(work("web", "sleep", "9999", payload={"limits": amounts(memory="64Mi")}))
    rig.until("web", lambda each: each.execution.ready, PATIENCE_S)
    (payload,) = Path("/sys/fs/cgroup/system.slice").glob("orbit-*.service/capsule-*/payload-0")
    before = (payload / "cgroup.procs").read_text()

    systemctl("restart", "orbit-node")
    systemctl("daemon-reload")
    rig.apply(work("job", "true", restart=Restart.NEVER))
    assert rig.until("job", lambda each: each.finished, PATIENCE_S).execution.exit_code == 0
    assert systemctl("show", "--value", "--property=NRestarts", "orbit-node") == "0"
    assert [(payload / name).read_text() for name in ("cgroup.procs", "memory.max")] == [before, f"{64 << 20}\n"]
