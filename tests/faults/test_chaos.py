"""Whatever happens to the plane, submissions go on, nothing moves, and a new plane soon knows the fleet."""

import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest

from orbit_api import FleetClient, SubmitTerms, Unreachable, submit
from orbit_cli.demo.processes import wait_for
from tests.harness.fakes import FailingPlane, LyingPlane, serving
from tests.harness.making import mission, question

PERIOD_S = 1.0


class Fleet:
    def __init__(self, lab, address):
        self.lab, self.address = lab, address
        self.servers = [lab.constellation(name, "--fleet", address, every=f"{PERIOD_S}s") for name in "abc"]
        self.clients = [lab.client(server) for server in self.servers]
        self.landed = []

    @contextmanager
    def under_load(self, named=()):
        """A new client for each Mission, as a stream of `orbit submit` commands would be."""
        stop = threading.Event()
        terms = SubmitTerms(planes=[self.address], constellations=named, state_dir=self.lab.directory / "state")

        def stream():
            for number in itertools.takewhile(lambda _: not stop.wait(0.02), range(3000)):
                (done,) = submit([mission(f"m{number}", "5m")], terms)
                assert not done.failure, done.reason
                self.landed.append(done)

        with ThreadPoolExecutor(1) as pool:
            self._stream = pool.submit(stream)
            try:
                yield
            finally:
                stop.set()
        self._stream.result()

    def go_on(self, count=3):
        enough = len(self.landed) + count
        wait_for(lambda: len(self.landed) >= enough or (self._stream.done() and self._stream.result()), "submissions")

    def placements(self):
        return {(n, c.mission, c.node) for n, client in enumerate(self.clients) for c in client.snapshot().capsules}

    def check_a_new_plane_learns_the_truth(self):
        assert self.lab.plane(listen=self.address).address
        placements = self.placements()
        assert sorted(name for _, name, node in placements if node) == sorted(each.mission.name for each in self.landed)
        truth = {status.name: status.used for status in (client.status() for client in self.clients)}
        with FleetClient(self.address) as plane:

            def knows():
                told = {each.summary.name: each.summary.used for each in plane.constellations().constellations}
                return told == truth and [team.amount["pods"] for team in plane.consumption()] == [len(placements)]

            wait_for(knows, "the new plane to know the fleet", patience_s=2 * PERIOD_S)

    def logged(self, event):
        return [sum(event in each["event"] for each in server.events()) for server in self.servers]


def replaced_by(fake):
    @contextmanager
    def fault(plane):
        plane.kill()
        with serving(fake(plane.address), plane.address):
            yield

    return fault


@contextmanager
def killed(plane):
    plane.kill()
    yield


@contextmanager
def frozen(plane):
    plane.process.send_signal(signal.SIGSTOP)
    yield
    plane.kill()


FAULTS = {
    "killed": killed,
    "frozen": frozen,
    "errors": replaced_by(lambda _: FailingPlane()),
    "refusals": replaced_by(lambda _: FailingPlane(grpc.StatusCode.INVALID_ARGUMENT)),
    "unknown names": replaced_by(
        lambda itself: LyingPlane(
            [("ghost", itself), ("a", itself)],
            hint={"constellation": "ghost"},
            alternatives=[{"constellation": "x", "address": itself}],
        )
    ),
    "nonsense": replaced_by(lambda _: LyingPlane(hint={"constellation": "a", "address": "?"})),
    "no room": replaced_by(lambda _: LyingPlane(rejections=[{"reason": "full", "count": 3}])),
}


@pytest.mark.parametrize(
    "fault", [each if each in ("killed", "frozen") else pytest.param(each, marks=pytest.mark.slow) for each in FAULTS]
)
def test_the_plane_fails_under_load(lab, fault):
    plane = lab.plane()
    fleet = Fleet(lab, plane.address)
    wait_for(lambda: len(lab.fleet(plane).constellations().constellations) == 3, "all to report")
    with fleet.under_load():
        fleet.go_on()
        before = fleet.placements()
        with FAULTS[fault](plane):
            fleet.go_on()
            assert not fleet.landed[-1].hinted
        fleet.go_on(1)
    assert fleet.landed[0].hinted
    assert before <= fleet.placements()
    fleet.check_a_new_plane_learns_the_truth()


@pytest.mark.slow
def test_the_plane_is_absent_at_start_and_for_many_periods(lab):
    plane = lab.plane()
    address = plane.address
    plane.kill()
    fleet = Fleet(lab, address)
    with fleet.under_load(named=[server.address for server in fleet.servers]):
        # Long enough that a backoff with no cap would by now be well past two periods.
        time.sleep(8 * PERIOD_S)
        fleet.go_on()
    fleet.check_a_new_plane_learns_the_truth()
    wait_for(lambda: fleet.logged("is back") == [1, 1, 1], "each to log the plane's return")
    assert fleet.logged("plane lost") == [1, 1, 1]


@pytest.mark.parametrize("fault", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.slow
def test_losing_one_of_two_planes_fails_no_hint(lab, fault):
    planes = [lab.plane(), lab.plane()]
    server = lab.constellation("c", *(flag for plane in planes for flag in ("--fleet", plane.address)))
    wait_for(lambda: all(lab.fleet(plane).constellations().constellations for plane in planes), "both to hear")
    with FleetClient(*(plane.address for plane in planes)) as fleet:
        for number in range(200):
            if number == 50:
                planes[0].process.send_signal(fault)
            assert fleet.hint(question()).hint.constellation == "c"
        lab.client(server).apply([mission("web", 8)])
        wait_for(lambda: fleet.hint(question()).hint.score == 0.5, "the plane that is left to hear more")
        planes[1].kill()
        with pytest.raises(Unreachable):
            fleet.hint(question())
