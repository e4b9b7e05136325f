"""One fleet of all three kinds: a Constellation, two API servers and a Slurm."""

import os

import pytest

from orbit_api import Health
from orbit_cli.demo.processes import wait_for
from tests.harness.etcd import EtcdCluster
from tests.harness.kubelet import Kubelet
from tests.harness.kubernetes import Kube
from tests.harness.lab import Lab, program
from tests.harness.rig import Rig
from tests.harness.slurm import Slurm


class MixedFleet:
    """`east` runs its pods. `west` only stores objects. Each cluster has its name as the label `site`.

    With a `registry`, all four run work, from its images too.
    """

    def __init__(self, stack, folder, registry=None):
        self.slurm = Slurm()
        stack.callback(self.slurm.close)
        etcd = EtcdCluster(program("etcd"), folder / "etcd", 1, (), None)
        stack.callback(etcd.close)
        etcd.await_quorum()
        self.lab = lab = Lab(folder)
        stack.callback(lab.close)
        self.east, self.west = (Kube(lab, etcd, name=name) for name in ("east", "west"))
        kubeconfigs = os.pathsep.join(str(each.admin_config) for each in (self.east, self.west))
        variables = self.slurm.variables | {"KUBECONFIG": kubeconfigs}
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for name, value in variables.items():
            patch.setenv(name, value)
        self.plane = lab.plane("--stale-after", "4s")
        lab.environment |= variables | {"ORBIT_FLEET": self.plane.address, "ORBIT_SLURM": "hpc=login"}
        self.east.start_scheduler()
        self.east.start_controllers()
        stack.callback(Kubelet(self.east).close)
        if registry:
            self.slurm.give_apptainer()
            self.west.start_scheduler()
            self.west.start_controllers()
            stack.callback(Kubelet(self.west, "w1").close)
        else:
            self.west.add_node("w1", cpu="8", memory="16Gi")
        for kube in (self.east, self.west):
            labels = ("--label", f"site={kube.name}", "--label", f"region={'us' if kube is self.west else 'eu'}")
            kube.report_to(self.plane, "--accept-work", *labels, "--report-every", "500ms")
        to_plane = ("--fleet", self.plane.address, "--report-every", "500ms")
        lab.serve(
            "slurm",
            "report",
            "--name",
            "hpc",
            "--label",
            "site=hpc",
            "--images" if registry else "--no-images",
            *to_plane,
        )
        self.rig = Rig(lab, *to_plane, "--label", "site=lab", "--label", "region=eu")
        self.rig.agent(
            "n1", *("--images", "--insecure-registry", registry.address) if registry else ["--ignore-images"]
        )
        self.client = lab.fleet(self.plane)

        def is_whole():
            roster = self.client.constellations(brief=True)
            return [each.health for each in roster.constellations] == [Health.HEALTHY] * 4 and not roster.warming_up

        wait_for(is_whole, "all four to report", 60)

    def summary(self, name):
        return next(each.summary for each in self.client.constellations().constellations if each.summary.name == name)

    def fresh(self, *arguments, **settings):
        """The command on a machine that has never run it."""
        return self.lab.orbit(*arguments, ORBIT_STATE_DIR=str(self.lab.directory / os.urandom(8).hex()), **settings)
