import itertools
import random
import signal
import sys
import time
from pathlib import Path

import pytest

from tests.faults.linearizability import UNKNOWN, Operation, is_linearizable, team_with_quota
from tests.faults.workload import Episode

STEP = team_with_quota(3)
PUT, READ, THERE = ("put", "a", 1, 2, None), ("read",), frozenset({("a", 1, 2)})


@pytest.mark.parametrize(
    ("history", "holds"),
    [
        ([(PUT, "created", 0, 3), (READ, frozenset(), 1, 2), (READ, THERE, 2.5, 4)], True),
        ([(PUT, "created", 0, 1), (READ, frozenset(), 2, 3)], False),
        ([(PUT, "created", 0, 9), (READ, THERE, 1, 2), (READ, frozenset(), 3, 4)], False),
        ([(PUT, UNKNOWN, 0, 1), (READ, frozenset(), 2, 3)], True),
        ([(PUT, UNKNOWN, 0, 1), (READ, frozenset(), 2, 3), (READ, THERE, 4, 5)], True),
        ([(READ, THERE, 0, 1), (PUT, UNKNOWN, 2, 3)], False),
        ([(PUT, "created", 0, 2), (("put", "b", 2, 2, None), "created", 1, 3)], False),
    ],
)
def test_the_checker_on_small_histories(history, holds):
    assert is_linearizable([Operation(*each) for each in history], frozenset(), STEP) == holds


def test_the_checker_agrees_with_trying_every_order():
    def explains(order):
        state = frozenset()
        for position, operation in enumerate(order):
            state, result = STEP(state, operation.call)
            too_late = any(each.result != UNKNOWN and each.ended < operation.began for each in order[position:])
            if too_late or operation.result not in (result, UNKNOWN):
                return False
        return True

    rng, verdicts = random.Random(0), []
    answers = {
        PUT: ["created", "changed", UNKNOWN],
        READ: [frozenset(), THERE],
        ("delete", "a"): ["deleted", "not found", UNKNOWN],
    }
    for _ in range(400):
        calls = rng.choices(list(answers), k=5)
        history = [
            Operation(call, rng.choice(answers[call]), began := rng.random(), began + rng.random() / 2)
            for call in calls
        ]
        verdicts.append(is_linearizable(history, frozenset(), STEP))
        assert verdicts[-1] == any(map(explains, itertools.permutations(history))), history
    assert 50 < sum(verdicts) < 350


class Processes:
    """One Constellation's, each restarted at its own address."""

    def __init__(self, lab, count, *flags):
        self._start = lambda listen: lab.constellation("c", *flags, listen=listen)
        self.servers = [self._start("127.0.0.1:0") for _ in range(count)]
        self.addresses = [each.address for each in self.servers]

    def leader(self):
        def epoch(position):
            return max(
                (event["epoch"] for event in self.servers[position].events() if event["event"] == "leading"), default=0
            )

        return max(range(len(self.servers)), key=epoch)

    def episode(self, number):
        leader = self.leader()
        return Episode([self.addresses[leader], *self.addresses], f"team-{number}")

    def kill_and_restart(self):
        leader = self.leader()
        self.servers[leader].kill()
        self.servers[leader] = self._start(self.addresses[leader])
        self.servers[leader].await_event("listening")

    def freeze(self, seconds):
        process = self.servers[self.leader()].process
        process.send_signal(signal.SIGSTOP)
        time.sleep(seconds)
        process.send_signal(signal.SIGCONT)


def make_trouble(processes, kills, other_faults):
    episodes = []
    for number in range(kills):
        with processes.episode(number) as episode:
            if number % 3 == 1:
                other_faults[number // 3 % len(other_faults)]()
            processes.kill_and_restart()
        episodes.append(episode)
    assert [number for number, each in enumerate(episodes) if not each.holds()] == []
    results = [operation.result for each in episodes for operation in each.history]
    assert {UNKNOWN, "created", "changed", "deleted", "over quota", "conflict"} <= set(results)
    print(f"{kills} kills, {len(results)} operations, {results.count(UNKNOWN)} with no answer")


@pytest.mark.slow
def test_histories_on_sqlite(lab, request):
    processes = Processes(lab, 1, "--data-dir", lab.directory / "c")
    make_trouble(processes, request.config.getoption("--kills"), [lambda: processes.freeze(1.5)])


def test_histories_on_etcd(lab, etcd, request):
    processes, members = Processes(lab, 2, *etcd.flag), itertools.cycle(range(3))

    def lose_a_member():
        etcd.kill(member := next(members))
        time.sleep(2)
        etcd.start(member)

    make_trouble(processes, request.config.getoption("--kills"), [lambda: processes.freeze(6), lose_a_member])


@pytest.mark.parametrize(
    "fault", ["stale_read", "lost_write", "reply_before_the_journal", "quota_checked_apart_from_its_charge"]
)
@pytest.mark.slow
def test_a_planted_fault_is_caught(lab, fault):
    lab.program = (sys.executable, str(Path(__file__).with_name("planted.py")), fault)
    processes = Processes(lab, 1, "--data-dir", lab.directory / "c")

    def is_caught(number):
        with processes.episode(number) as episode:
            processes.kill_and_restart()
        return not episode.holds()

    assert any(map(is_caught, range(10)))
