"""A real Constellation with real agents, and short ways to see what they run."""

import subprocess

from orbit_api import Kind
from orbit_cli.demo.processes import ORBIT, wait_for


class Rig:
    def __init__(self, lab, *flags, name="lab", journal=()):
        self.lab = lab
        self._start = lambda listen, *more: lab.constellation(
            name, "--collect-every", "300ms", *flags, *more, nodes=0, listen=listen
        )
        self.journal = journal or ("--data-dir", lab.directory / name)
        self.server = self._start("127.0.0.1:0", *self.journal)
        self.client = lab.client(self.server)
        self.at = ("--constellation", self.server.address)

    def restart(self, *journal):
        """With its own journal, unless other flags are given."""
        self.server.kill()
        self.server = self._start(self.server.address, *journal or self.journal)
        self.server.await_event("listening")
        self.client = self.lab.client(self.server)

    def agent(self, name="n1", *flags):
        return self.lab.agent(name, self.server, *flags)

    def apply(self, *specs):
        assert [each.refusal for each in self.client.apply(specs) if each.refusal] == []

    def capsules(self, mission):
        return self.client.snapshot(Kind.CAPSULE, mission=mission).capsules

    def until(self, mission, condition, patience_s=30):
        """Its first capsule, once all of them meet the condition."""

        def met():
            capsules = self.capsules(mission)
            return capsules and all(each.execution and condition(each) for each in capsules) and capsules[0]

        return wait_for(met, f"the capsules of {mission}", patience_s)

    def ready(self, mission):
        return self.until(mission, lambda each: each.execution.ready)

    def finished(self, mission):
        return self.until(mission, lambda each: each.finished)

    def orbit(self, verb, *arguments, **settings):
        return self.lab.orbit(verb, *self.at, *arguments, **settings)

    def start(self, verb, *arguments, cwd=None):
        """The command in the background, with both of its streams to read."""
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": cwd}
        return self.lab.adopt(
            subprocess.Popen([*ORBIT, verb, *self.at, *map(str, arguments)], env=self.lab.environment, **streams)
        )


def lines_of(path, count):
    """Once there are that many."""
    return wait_for(lambda: path.exists() and len(lines := path.read_text().splitlines()) >= count and lines, path.name)
