"""The demo's steps. Each runs the real command, and each claim is checked before it is printed."""

import json
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path

from orbit_api.client.connections.constellation import ConstellationClient
from orbit_api.client.connections.fleet import FleetClient
from orbit_api.model.proposals import Kind
from orbit_api.model.records import Capsule
from orbit_api.primitives.errors import OrbitError, Unreachable
from orbit_api.rules.resources import Resources
from orbit_cli.demo.processes import ORBIT, Server, clean_environment, wait_for

_FILES = Path(__file__).parent / "files"
_REGIONS = {"eu-1": "eu", "eu-2": "eu", "us-1": "us"}


def tell_story(*, keep: bool) -> None:
    # A signal is only noted, and acted on between steps: an exception in mid-spawn would leave a child behind.
    signals: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        with ExitStack() as stack:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="orbit-demo-")))
            demo = _Demo(stack, directory, signals)
            demo.start()
            demo.submit_by_hint()
            demo.go_on_without_the_plane()
            demo.run_a_process()
            demo.queue_without_the_plane()
            demo.bring_the_plane_back()
            demo.move_what_waits()
            if keep:
                demo.stay()
    except OrbitError:
        if not signals:  # Ctrl-C also reaches the children, and the resulting failures are expected.
            raise
    if signals:
        sys.exit(128 + signals[0])


class _Demo:
    def __init__(self, stack: ExitStack, directory: Path, signals: list[int]) -> None:
        self._stack = stack
        self._directory = directory
        self._signals = signals
        self._plane = self._serve_plane("127.0.0.1:0")
        self._fleet = self._plane.address
        self._constellations: dict[str, str] = {}

    def start(self) -> None:
        _say("1. A fleet plane and three Constellations start, each a process of its own.")
        servers = {
            name: self._serve(
                name,
                *("constellation", "serve", "--name", name, "--listen", "127.0.0.1:0", "--fleet", self._fleet),
                *("--nodes", str(_FILES / f"{name}.csv"), "--data-dir", str(self._directory / name)),
                *("--label", f"region={region}", "--report-every", "300ms"),
            )
            for name, region in _REGIONS.items()
        }
        self._constellations = {name: server.address for name, server in servers.items()}
        wait_for(self._plane_is_right, "the plane to hear from all three")

    def submit_by_hint(self) -> None:
        _say("\n2. The plane advises where work fits, and the client sends it there.")
        self._orbit("hint", "--cpu", "8", "--memory", "32Gi", "--gpu", "2", "--explain")
        _check(self._orbit("submit", "-f", "work.yaml").count("by hint") == 4, "all four Missions went by hint")
        wait_for(self._plane_is_right, "the plane to show the new work")
        self._orbit("get", "constellations")

    def go_on_without_the_plane(self) -> None:
        before = self._capsules()
        self._plane.kill()
        _say("\n3. The plane is killed with SIGKILL. Work is still admitted and placed.")
        self._orbit("submit", "-f", "more-work.csv")
        self._orbit("get", "missions")
        after = self._capsules()
        _check(before < after and all(each.node for each in after), "new work was placed, and no capsule moved")
        _say(
            f"\n   Checked: {len(after - before)} new capsules were placed, and none of the {len(before)} others moved."
        )

    def run_a_process(self) -> None:
        _say("\n4. Still with no plane, this machine joins eu-1 and runs a real command.")
        agent = self._serve(
            "agent",
            *("node", "run", "--name", "this-machine", "--constellation", self._constellations["eu-1"]),
            *("--data-dir", str(self._directory / "agent"), "--work-dir", str(self._directory), "--stop-on-exit"),
        )
        self._stack.callback(agent.stop)
        agent.await_event("joined")
        said = self._orbit("run", "--memory", "64Mi", "--", "sh", "-c", "echo process $$ says $((6 * 7))")
        _check("says 42" in said, "the command's output came back")

    def queue_without_the_plane(self) -> None:
        _say("\n5. A movable job queues in eu-2, which is short of GPUs. With no plane, it stays there.")
        self._orbit("submit", "-f", "sweep.yaml", "--movable", "--constellation", self._constellations["eu-2"])
        before = self._capsules()
        self._orbit("rebalance")
        is_waiting = any(each.pending for each in before)
        _check(is_waiting and self._placements(before) == self._placements(self._capsules()), "nothing moved")

    def bring_the_plane_back(self) -> None:
        _say("\n6. A new plane starts, with no state, and relearns the fleet from the next reports.")
        self._plane = self._serve_plane(self._fleet)
        wait_for(self._plane_is_right, "the new plane to relearn the fleet")
        self._orbit("get", "constellations")
        self._orbit("get", "consumption")
        _say("\n   Checked: the plane's totals match the three ledgers'.")

    def move_what_waits(self) -> None:
        _say("\n7. The plane sees room in us-1, and a client moves the waiting job there.")
        self._orbit("rebalance")
        self._orbit("get", "capsules", "--mission", "sweep")
        nodes = [each.node for each in self._capsules() if each.mission == "sweep"]
        _check(len(nodes) == 5 and all(each.startswith("a100") for each in nodes), "the job is in us-1, once")
        _say("\n   Checked: its five capsules are placed in us-1, and eu-2 has none.")

    def stay(self) -> None:
        question = json.dumps({"needs": {"cpu": "2", "memory": "4Gi"}, "team": "ml"})
        _say("\nThe fleet stays up until Ctrl-C. In another terminal, try:\n")
        _say(f"grpcurl -plaintext {self._fleet} list")
        _say(f"grpcurl -plaintext {self._fleet} orbit.v1.FleetPlane/ListConstellations")
        _say(f"grpcurl -plaintext {self._fleet} orbit.v1.FleetPlane/GetConsumption")
        _say(f"grpcurl -plaintext -d '{question}' {self._fleet} orbit.v1.FleetPlane/PlacementHint")
        _say(f"grpcurl -plaintext {self._constellations['eu-1']} orbit.v1.Constellation/GetStatus")
        _say(f"orbit get capsules --fleet {self._fleet}")
        while not self._signals:
            time.sleep(0.1)

    def _serve_plane(self, address: str) -> Server:
        budgets = str(_FILES / "budgets.yaml")
        return self._serve("plane", "fleet", "serve", "--listen", address, "--budgets", budgets, "--stale-after", "2s")

    def _serve(self, name: str, *arguments: str) -> Server:
        server = Server(arguments, self._directory / f"{name}.log")
        self._stack.callback(server.kill)
        return server

    def _orbit(self, *arguments: str) -> str:
        _say(f"\n   $ orbit {shlex.join(arguments)}")
        variables = clean_environment() | {"ORBIT_FLEET": self._fleet, "ORBIT_STATE_DIR": str(self._directory)}
        # A saved profile must not point the command at the user's real fleet.
        variables["XDG_CONFIG_HOME"] = str(self._directory)
        result = subprocess.run(
            [*ORBIT, *arguments], cwd=_FILES, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        _check(not self._signals, "it was left to run")
        for line in result.stdout.splitlines():
            _say(f"   {line}")
        _check(result.returncode == 0, f"`orbit {arguments[0]}` succeeded")
        return result.stdout

    def _capsules(self) -> set[Capsule]:
        capsules: set[Capsule] = set()
        for address in self._constellations.values():
            with ConstellationClient(address) as client:
                capsules.update(each for each in client.snapshot(Kind.CAPSULE).capsules if not each.finished)
        return capsules

    @staticmethod
    def _placements(capsules: set[Capsule]) -> set[tuple[str, str]]:
        return {(each.name, each.node) for each in capsules}

    def _plane_is_right(self) -> bool:
        """Whether the plane lists all three Constellations, and its totals of use and consumption match the ledgers."""
        _check(not self._signals, "it was left to run")
        try:
            with FleetClient(self._fleet) as plane:
                summaries = [member.summary for member in plane.constellations(brief=True).constellations]
                teams = plane.consumption()
        except Unreachable:
            return False
        capsules = self._capsules()
        truth = _total([each for each in capsules if each.node]), _total(capsules)
        told = (Resources.total(each.used for each in summaries), Resources.total(each.amount for each in teams))
        return [each.name for each in summaries] == list(_REGIONS) and told == truth


def _total(capsules: Collection[Capsule]) -> Resources:
    return Resources.total([{"pods": len(capsules)}, *(each.requests for each in capsules)])


def _say(text: str) -> None:
    print(text, flush=True)


def _check(holds: bool, claim: str) -> None:
    if not holds:
        raise OrbitError(f"the demo failed: it is not true that {claim}")
