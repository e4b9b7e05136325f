"""A fleet in which all three kinds of cluster run work, with a registry and a bucket."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from orbit_api import Kind
from orbit_cli.demo.processes import ORBIT, wait_for
from tests.harness.lab import program
from tests.harness.making import job
from tests.harness.manifests import file_of, kube_job
from tests.harness.mixed_fleet import MixedFleet
from tests.harness.registry import Registry


class Everywhere(MixedFleet):
    def __init__(self, stack, folder, s3):
        for each in ("skopeo", "runc", "curl"):
            program(each)
        self.registry = Registry(program("docker-registry"), program("busybox"), folder / "registry")
        stack.callback(self.registry.close)
        super().__init__(stack, folder, self.registry)
        self.image, self.s3, self.store = self.registry.push("tools:1"), s3, s3.new_store()
        self.lab.environment |= s3.variables
        self.orbit("profile", "save", "work", "--files-store", self.store)

    def orbit(self, *words, **settings):
        return self.lab.orbit(*words, **settings)

    def start(self, *words):
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": self.lab.working_dir}
        return self.lab.adopt(subprocess.Popen([*ORBIT, *map(str, words)], env=self.lab.environment, **streams))

    def homes(self, name):
        return [each["constellation"] for each in json.loads(self.orbit("get", "missions", name, "-o", "json").stdout)]

    def fill(self, *sites):
        for site in sites:
            if site == "lab":
                self.rig.apply(job("filler", 8))
            elif site == "hpc":
                self.slurm.run("sbatch", "--job-name=filler", "--nodes=2", "--exclusive", "--wrap=sleep 600")
            else:
                self.orbit(
                    "submit",
                    "-f",
                    "-",
                    "--kube-context",
                    site,
                    "--forget",
                    stdin=file_of(kube_job("filler", cpu="7500m")),
                )
        self._await_hints(sites, code=3)

    def free(self, *sites):
        for site in sites:
            if site == "lab":
                self.rig.orbit("delete", "mission", "filler", code=None)
            elif site == "hpc":
                self.slurm.run("scancel", "--name=filler")
            else:
                getattr(self, site).kubectl("delete", "job", "filler", "--ignore-not-found")
        self._await_hints(sites, code=0)

    def clear(self):
        for kube in (self.east, self.west):
            kube.kubectl("delete", "jobs,deployments,statefulsets,pods", "--all", "--namespace=default")
        self.slurm.run("scancel", "--me")
        for each in self.rig.client.snapshot(Kind.MISSION).missions:
            self.rig.orbit("delete", "mission", each.mission.name, code=None)
        self._await_hints(("lab", "east", "west", "hpc"), code=0)

    def _await_hints(self, sites, code):
        for site in sites:
            asked = "hint", "--cpu", 1 if code else 7, "--selector", f"site={site}"
            wait_for(lambda asked=asked: self.orbit(*asked, code=None).returncode == code, f"the room in {site}", 45)


@pytest.fixture(scope="package")
def whole_fleet(tmp_path_factory, s3):
    with ExitStack() as stack:
        yield Everywhere(stack, tmp_path_factory.mktemp("everywhere"), s3)


@pytest.fixture
def fleet(whole_fleet, tmp_path):
    """Its commands run in the test's own folder."""
    whole_fleet.lab.working_dir = tmp_path
    yield whole_fleet
    whole_fleet.clear()
