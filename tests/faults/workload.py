"""Concurrent gRPC clients of one team, and the history of what they saw."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from threading import Event

from orbit_api import ConstellationClient, Kind, Proposal, Ref, Refused, Unreachable
from orbit_cli.demo.processes import wait_for
from tests.faults.linearizability import UNKNOWN, Operation, is_linearizable, team_with_quota
from tests.harness.making import mission, quota

QUOTA = 5
CLIENTS = 4
MOST_CALLS = 400  # For each client.


class Episode:
    """`with Episode(...)` runs the clients while its body makes trouble, and until they have all been served again."""

    def __init__(self, addresses, team):
        self.history = []
        self._addresses = addresses
        self._team = team
        self._tags = itertools.count(1)
        self._stop = Event()
        self._pool = ThreadPoolExecutor(CLIENTS)

    def __enter__(self):
        with ConstellationClient(*self._addresses) as client:
            patiently(lambda: client.apply([quota(self._team, cpu=QUOTA)]))
        self._clients = [self._pool.submit(self._run, number) for number in range(CLIENTS)]
        self._await_more(30)
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self._await_more(30)
        finally:
            self._stop.set()
            self._pool.shutdown()
        for client in self._clients:
            client.result()

    def holds(self):
        """It reads once more first, so that a write which was lost since is noticed."""
        with ConstellationClient(*self._addresses) as client:
            patiently(lambda: self._record(("read",), lambda: self._read(client, {})))
        return is_linearizable(self.history, frozenset(), team_with_quota(QUOTA))

    def _await_more(self, count):
        goal = len(self.history) + count
        wait_for(lambda: len(self.history) >= goal or all(each.done() for each in self._clients), "more answers", 60)

    def _run(self, number):
        rng, versions = random.Random(f"{self._team} {number}"), {}
        # The first client stays with one address, so that it is still calling a frozen leader when that wakes.
        addresses = self._addresses[:1] if number == 0 else self._addresses
        with ConstellationClient(*addresses, timeout_s=rng.choice([1, 10])) as client:
            for _ in range(MOST_CALLS):
                if self._stop.wait(rng.random() * 0.02):
                    return
                try:
                    self._call(client, rng, versions)
                except Unreachable:
                    patiently(lambda: self._stop.is_set() or client.status(timeout_s=1))

    def _call(self, client, rng, versions):
        name, roll = rng.choice("abc"), rng.random()
        if roll < 0.35:
            self._record(("read",), lambda: self._read(client, versions))
        elif roll < 0.55:
            self._record(("delete", name), lambda: client.delete(Ref(Kind.MISSION, name, self._team)).effect)
        else:
            tag, cpus = next(self._tags), rng.randint(1, 3)
            seen_tag, version = versions.get(name, (None, None)) if roll > 0.85 else (None, None)
            proposal = Proposal(mission(name, cpus, team=self._team, priority=tag, preempts=False), if_version=version)

            def put():
                (outcome,) = client.apply([proposal])
                return outcome.refusal.cause if outcome.refusal else outcome.effect

            self._record(("put", name, tag, cpus, seen_tag), put)

    def _read(self, client, versions):
        missions = client.snapshot(Kind.MISSION, team=self._team).missions
        versions.update({each.mission.name: (each.priority, each.version) for each in missions})
        return frozenset(
            (each.mission.name, each.priority, each.modules[0].requests["cpu"] // 1000) for each in missions
        )

    def _record(self, call, perform):
        began, result = time.monotonic(), UNKNOWN
        try:
            result = perform()
        except Refused as refused:
            result = refused.refusal.cause
        finally:
            if result != UNKNOWN or call[0] != "read":
                self.history.append(Operation(call, result, began, time.monotonic()))
        return True


def patiently(call, patience_s=60):
    def attempt():
        with suppress(Unreachable):
            return call()

    return wait_for(attempt, "an answer", patience_s)
