"""An agent finds its GPUs, measures them and gives up those that fail, through nvidia-ml-py and a stand-in library."""

import subprocess

import pytest

from orbit_api import Kind, Restart
from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT, program
from tests.harness.making import amounts, work
from tests.harness.rig import lines_of

pytestmark = pytest.mark.slow
GIB = 2**30


class Machine:
    def __init__(self, file):
        self._file, self.devices = file, {}

    def put(self, uuid, **fields):
        usual = {"name": "NVIDIA_A100", "total": 81920, "used": 0, "busy": 0, "state": "ok", "xid": 0, "pid": 0}
        self.devices[uuid] = self.devices.get(uuid, usual) | fields
        self.save()

    def save(self):
        lines = (" ".join(map(str, [uuid, *each.values()])) for uuid, each in self.devices.items())
        (draft := self._file.with_suffix(".new")).write_text("\n".join(lines))
        draft.replace(self._file)


@pytest.fixture
def machine(tmp_path, monkeypatch):
    library = tmp_path / "libnvidia-ml.so.1"
    subprocess.run([program("cc"), "-w", "-shared", "-fPIC", "-o", library, ROOT / "tests/harness/nvml.c"], check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    monkeypatch.setenv("FAKE_NVML", str(tmp_path / "gpus"))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    machine = Machine(tmp_path / "gpus")
    for name in "abc":
        machine.put(f"GPU-{name}")
    return machine


def node_of(rig, name="n1"):
    return rig.client.snapshot(Kind.NODE, node=name).nodes[0]


def on_gpus(name, path, gpu, **fields):
    script = f"echo $$ $CUDA_VISIBLE_DEVICES >>{path / name}; until [ -e {path}/end ]; do sleep 0.1; done"
    return work(name, "sh", "-c", script, payload={"requests": amounts(gpu=gpu)}, **fields)


def test_they_are_found_unless_flags_say_otherwise(machine, rig, monkeypatch):
    machine.put("GPU-split", state="mig")
    for name, flags in {
        "all": (),
        "none": ("--gpu", 0),
        "own": ("--gpu", 2, "--gpu-model", "x"),
        "one": ("--gpu-ids", "GPU-b"),
    }.items():
        rig.agent(name, *flags)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    rig.agent("visible")
    found = {
        each.name: (each.allocatable.get("gpu", 0), each.gpu_model) for each in rig.client.snapshot(Kind.NODE).nodes
    }
    model = "NVIDIA-A100"
    assert found == {
        "all": (3000, model),
        "none": (0, ""),
        "own": (2000, "x"),
        "one": (1000, model),
        "visible": (2000, model),
    }
    assert node_of(rig, "all").labels["nvidia.com/gpu.memory"] == "81920"


def test_top_and_history_show_their_use_and_a_share_counts_only_its_own(machine, rig, tmp_path):
    for name in "abc":
        machine.put(f"GPU-{name}", used=4096, busy=60)
    rig.agent()
    rig.apply(
        on_gpus("whole", tmp_path, 2, restart=Restart.NEVER), on_gpus("share", tmp_path, 0.5, restart=Restart.NEVER)
    )
    pid, device = lines_of(tmp_path / "share", 1)[0].split()
    machine.put(f"GPU-{'abc'[int(device)]}", pid=pid)

    def used(kind):
        rows = rig.lab.json("top", kind, *rig.at)
        return {each["name"]: (each["gpu_usage_milli"], each["gpu_memory_usage_bytes"]) for each in rows}

    wait_for(lambda: used("capsules") == {"whole-0": (1200, 8 * GIB), "share-0": (300, 2 * GIB)}, "their use")
    assert used("nodes") == {"n1": (1800, 12 * GIB)}
    assert "1.20/2" in rig.orbit("top").stdout
    (tmp_path / "end").touch()
    rig.finished("whole")
    (run,) = rig.lab.json("history", "whole", *rig.at)
    assert (run["mean_gpu_milli"], run["peak_gpu_memory_bytes"]) == (1200, 8 * GIB)


@pytest.mark.parametrize("fault", [{"state": "lost"}, {"state": "unknown"}, {"xid": 79}, None])
def test_a_device_that_fails_gets_no_work_and_the_others_go_on(machine, rig, tmp_path, fault):
    agent = rig.agent()
    rig.apply(on_gpus("first", tmp_path, 1))
    assert lines_of(tmp_path / "first", 1)[0].split()[1] == "0"
    rig.apply(on_gpus("second", tmp_path, 1))
    lines_of(tmp_path / "second", 1)
    machine.put("GPU-b", xid=13)  # A program's own fault.
    machine.put("GPU-a", **fault) if fault else (machine.devices.pop("GPU-a"), machine.save())
    assert lines_of(tmp_path / "first", 2)[1].split()[1] == "GPU-c"
    assert (node_of(rig).failed_gpus, node_of(rig).allocatable["gpu"]) == ((0,), 2000)
    assert "GPU 0 gets no work" in rig.orbit("describe", "node", "n1").stdout
    if not fault:  # The others now have new numbers, and keep their positions.
        agent.kill()
        rig.agent()
    rig.apply(on_gpus("third", tmp_path, 1))
    wait_for(lambda: "short of gpu" in rig.capsules("third")[0].reason, "it to find no device")
    assert [len((tmp_path / each).read_text().splitlines()) for each in ("first", "second")] == [2, 1]
