"""What scripts see of one version of Orbit, as lines to compare with `pins/`, which has those that its docs show.

To pin a new release, name it in `install.py` and run: python -m tests.release.surface
"""

import json
import re
import shlex
import subprocess
import tempfile
import urllib.request
from contextlib import closing
from pathlib import Path

from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import free_addresses
from tests.harness.fakes import LossyProxy, serving
from tests.harness.lab import ROOT, Lab
from tests.harness.rig import Rig
from tests.release.documented import is_documented
from tests.release.install import released

HERE = Path(__file__).parent
PINS = HERE / "pins"

JSON_COMMANDS = """
apply -f tests/stored/cluster.yaml $AT --dry-run
submit -f $SMALL $FLEET
hint --cpu 100m --explain $FLEET
hint --cpu 100m --replicas 500 $FLEET
get constellations $FLEET
get consumption $FLEET
queue $AT
history $AT
accounting $AT
versions $FLEET
get shares $AT
wait ended $AT
get missions $AT
get capsules $AT
get nodes $AT
get quotas $AT
get limitranges $AT
get priorityclasses $AT
get autoscalers $AT
describe mission web $AT
describe node n1 $AT
describe quota default --team ml $AT
describe autoscaler web $AT
top capsules $AT
top nodes $AT
recommend --usage examples/usage.csv
recommend $AT
profile list
simulate --nodes examples/plan/nodes.csv --workload examples/plan/workload.csv
simulate --nodes examples/plan/nodes.csv --workload examples/plan/workload.csv --request-factor 1,9
simulate --nodes examples/plan/nodes.csv --workload examples/plan/workload.csv --constellations 2
"""
EXIT_COMMANDS = """
hint --cpu 100m $FLEET
delete mission absent $AT
apply -f $SMALL --constellation $SILENT
get missions --no-such-flag
hint --cpu 999 $FLEET
submit -f $HUGE $FLEET
hint --cpu 1 --team frugal $FLEET
submit -f $SMALL --team frugal $FLEET
hint --cpu 1 --fleet $SILENT
submit -f $HUGE --fleet $SILENT
submit -f $SMALL --team lost --constellation $LOSSY
wait web --timeout 0 $AT
run $AT sh -c "exit 42"
run $AT --time-limit 200ms sleep 60
run $AT --cpu 999 true
run $AT /etc/passwd
run $AT no-such-program
"""


def signatures(python, kind):
    return subprocess.check_output([python, "-P", HERE / "signatures.py", kind], text=True).splitlines()


class Fleet:
    """A plane, a Constellation and an agent, holding one object of every kind."""

    def __init__(self, lab):
        self._lab = lab
        budgets, small, huge = (lab.directory / f"{name}.yaml" for name in ("budgets", "small", "huge"))
        budgets.write_text("teams: {frugal: {cpu: 1m}}")
        small.write_text("{kind: Mission, name: small, modules: [{requests: {cpu: 10m}}]}")
        huge.write_text("{kind: Mission, name: huge, modules: [{requests: {cpu: 999}}]}")
        self._plane = lab.plane("--budgets", budgets, "--http", "127.0.0.1:0")
        self._rig = rig = Rig(lab, "--fleet", self._plane.address, "--http", "127.0.0.1:0")
        rig.agent()
        rig.orbit("run", "--name", "ended", "true")
        rig.orbit("apply", "-f", ROOT / "tests/stored/cluster.yaml")
        rig.until("web", lambda each: each.execution.usage)
        wait_for(lambda: len(lab.fleet(self._plane).consumption()) == 3, "a report of the work")
        lab.orbit("profile", "save", "lab")
        self._words = {
            "AT": shlex.join(rig.at),
            "FLEET": f"--fleet {self._plane.address}",
            "SILENT": free_addresses(1)[0],
            "SMALL": str(small),
            "HUGE": str(huge),
        }

    def json_keys(self):
        for command in JSON_COMMANDS.strip().splitlines():
            output = json.loads(self._run(f"{command} -o json").stdout)
            yield from (f"{command}: {path}" for path in dict.fromkeys(_paths(output, "")))

    def exit_codes(self):
        with serving(LossyProxy(self._rig.server.address, replies_to_lose=99)) as lossy:
            self._words["LOSSY"] = lossy
            return [f"{command}: {self._run(command).returncode}" for command in EXIT_COMMANDS.strip().splitlines()]

    def metrics(self):
        for name, server in (("plane", self._plane), ("constellation", self._rig.server)):
            with urllib.request.urlopen(f"{server.await_event('serving http')['url']}/metrics", timeout=30) as reply:
                text = reply.read().decode()
            yield from (f"{name}: {each}" for each in re.findall(r"^# TYPE (orbit_.*)", text, re.MULTILINE))
            series = re.findall(r"^(orbit_\w+)\{(.*)\}", text, re.MULTILINE)
            yield from {f"{name}: {metric} by {' '.join(re.findall(r'([a-z_]+)=', by))}": 0 for metric, by in series}

    def _run(self, command):
        return self._lab.orbit(*shlex.split(re.sub(r"\$(\w+)", lambda word: self._words[word[1]], command)), code=None)


def _paths(value, path):
    if isinstance(value, dict | list):
        yield f"{path or '.'} {'object' if isinstance(value, dict) else 'list'}"
        parts = {f".{key}": item for key, item in value.items()}.items() if isinstance(value, dict) else ()
        for step, item in parts or (("[]", each) for each in value):
            yield from _paths(item, path + step)
    else:
        yield f"{path} {({str: 'text', bool: 'boolean', type(None): 'null'}).get(type(value), 'number')}"


def pinned(kind):
    return (PINS / f"{kind}.txt").read_text().splitlines()


if __name__ == "__main__":
    release = released()
    with tempfile.TemporaryDirectory() as scratch, closing(Lab(Path(scratch))) as lab:
        fleet = Fleet(lab.running(release.orbit))
        found = {kind: signatures(release.python, kind) for kind in ("flags", "python", "rpcs")}
        found |= {kind: list(getattr(fleet, kind)()) for kind in ("json_keys", "exit_codes", "metrics")}
    for kind, lines in found.items():
        (PINS / f"{kind}.txt").write_text("".join(f"{line}\n" for line in lines if is_documented(kind, line)))
