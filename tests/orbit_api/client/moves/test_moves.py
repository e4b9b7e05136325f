"""Waiting work moves between real Constellations, whoever is killed on the way."""

import signal

import pytest

from orbit_api import Kind
from orbit_api.client.moves.handover import begin, handover_to
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import Lab
from tests.harness.making import job, key
from tests.harness.rig import Rig


class Pair:
    """`a` is full and `b` is empty. Each has one agent."""

    def __init__(self, lab):
        self.lab, self.plane = lab, lab.plane()
        self.fleet = ("--fleet", self.plane.address)
        self.a, self.b = (Rig(lab, *self.fleet, "--label", f"site={name}", name=name) for name in "ab")
        for rig, name in ((self.a, "a1"), (self.b, "b1")):
            rig.agent(name)
        self.a.apply(job("filler", 8))
        self.await_room()

    def await_room(self):
        wait_for(lambda: "b" in self.lab.orbit("hint", "--cpu", 1, *self.fleet, code=None).stdout.split(), "a hint")

    def queue(self, name, *flags):
        """A job at `a`, which writes a line for each start."""
        script = f"echo $0 >> {self.lab.directory}/{name}.starts; echo hello; cat greeting 2>/dev/null; true"
        self.a.orbit("run", "-d", "--name", name, "--cpu", 1, "--movable", *flags, "--", "sh", "-c", script, name)

    def starts(self, name):
        return len(path.read_text().split()) if (path := self.lab.directory / f"{name}.starts").exists() else 0

    def begin(self, name):
        """As a mover that dies next."""
        (work,) = wait_for(lambda: self.a.client.moves.movable("default", name), "it to be movable")
        return begin(self.a.client.moves, work, handover_to(self.b.client.moves.offer(work), self.b.server.address))

    def rebalance(self, *flags, **settings):
        return {each["name"]: each for each in self.lab.json("rebalance", *self.fleet, *flags, **settings)}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("pair"))
    yield Pair(lab)
    lab.close()


pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("moves")]


def test_a_pass_moves_a_job_with_its_upload_and_the_commands_follow_it(pair, write):
    pair.queue("train", "--upload", write("code/greeting", "from the upload\n").parent)
    pair.queue("bound", "--selector", "site=a")
    waiting = pair.a.start("logs", "train", "--follow")
    assert pair.rebalance("--dry-run")["train"]["result"] == "would_move"
    assert not pair.b.capsules("train")
    moves = pair.rebalance()
    assert (moves["train"]["target"], moves["bound"]["result"]) == ("b", "stays")
    assert "Succeeded" in pair.a.orbit("wait", "train").stdout
    assert pair.a.orbit("logs", "train").stdout == waiting.communicate(timeout=30)[0] == "hello\nfrom the upload\n"
    assert pair.lab.json("describe", "train", *pair.fleet)["moved_from"] == "a"
    assert "deleted from b" in pair.a.orbit("delete", "mission", "train").stdout
    pair.a.orbit("delete", "mission", "bound")
    assert not pair.a.client.snapshot(Kind.MISSION).moved_missions


def test_what_has_moved_to_a_constellation_that_is_down_is_not_submitted_elsewhere(pair, tmp_path):
    pair.queue("gone")
    assert pair.rebalance()["gone"]["target"] == "b"
    pair.b.server.kill()
    again = "submit", "-f", "-", *pair.fleet, "--state-dir", tmp_path
    assert "it is in b" in pair.lab.orbit(*again, stdin="kind: Mission\nname: gone\nmodules: [{}]", code=1).stderr
    pair.b.restart()
    pair.await_room()
    pair.a.orbit("delete", "mission", "gone")


def test_an_attached_run_moves_its_own_job(pair):
    pair.b.apply(job("blocker", 8))
    pair.a.apply(job("behind", 8))
    pair.lab.environment["ORBIT_FLEET"] = pair.plane.address
    running = pair.a.start("run", "--movable", "--cpu", 1, "--", "sh", "-c", "echo here; exit 7")
    del pair.lab.environment["ORBIT_FLEET"]
    assert "-> a" in next(line for line in running.stderr if "->" in line)
    pair.b.orbit("delete", "mission", "blocker")
    said, told = running.communicate(timeout=60)
    assert (running.returncode, said) == (7, "here\n")
    assert "it has moved to b" in told
    pair.a.orbit("delete", "mission", "behind")


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_move_is_finished_after_its_mover_and_both_ends_were_killed(pair, is_taken):
    pair.queue(name := f"killed-{is_taken:d}")
    work = pair.begin(name)
    if is_taken:
        pair.b.client.moves.take_over(work, withdraw=False)
    pair.a.restart()
    pair.b.server.kill()
    assert pair.rebalance(code=6)[name]["result"] == "in_doubt"
    assert "not known whether it is there" in pair.a.orbit("describe", name).stdout
    assert "is moving to b" in pair.a.orbit("cancel", name, code=1).stderr
    pair.b.restart()
    pair.await_room()
    movers = [pair.a.start("rebalance", *pair.fleet) for _ in range(2)]
    assert [each.wait(60) for each in movers] == [0, 0]
    pair.a.orbit("wait", name, "--timeout", "60s")
    assert pair.starts(name) == 1
    assert not pair.a.capsules(name)


def test_a_cancel_calls_off_a_move_that_has_begun(pair):
    pair.queue("unwanted")
    work = pair.begin("unwanted")
    pair.a.orbit("cancel", "--state", "pending")
    assert pair.b.client.moves.take_over(work, withdraw=False).reason == "it was withdrawn"
    assert (pair.a.orbit("wait", "unwanted", code=1).stdout.split()[2], pair.starts("unwanted")) == ("Cancelled:", 0)


def test_with_the_plane_frozen_nothing_moves(pair):
    pair.queue("patient")
    index = pair.a.client.snapshot(Kind.MISSION).index
    pair.plane.process.send_signal(signal.SIGSTOP)
    try:
        result = pair.lab.orbit("rebalance", *pair.fleet)
    finally:
        pair.plane.process.send_signal(signal.SIGCONT)
    assert "no move can begin" in result.stderr
    assert pair.a.client.snapshot(Kind.MISSION).index == index
    pair.a.orbit("delete", "mission", "patient")


def test_a_person_settles_a_move_whose_target_was_replaced_and_a_restore_holds_movable_work(lab):
    pair = Pair(lab)
    pair.queue("lost")
    pair.queue("other")
    pair.begin("lost")
    pair.b.restart("--data-dir", lab.directory / "new-b")
    assert "restored or replaced" in pair.a.orbit("settle", "lost", code=1).stderr
    assert "stays in a" in pair.a.orbit("settle", "lost", "--stays").stdout
    assert [each.admitted.key for each in pair.a.client.moves.movable() if not each.stays] == [
        key("lost"),
        key("other"),
    ]

    (backup := lab.directory / "a.backup").write_bytes(pair.a.client.backup())
    lab.orbit("constellation", "restore", backup, "--data-dir", lab.directory / "new-a")
    pair.a.restart("--data-dir", lab.directory / "new-a")
    pair.a.orbit("delete", "mission", "filler")
    assert {each["state"] for each in lab.json("get", "missions", *pair.a.at)} == {"Held"}
    pair.a.orbit("release", "--all")
    pair.a.orbit("wait", "lost", "other", "--timeout", "60s")
