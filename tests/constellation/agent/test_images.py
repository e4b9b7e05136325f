"""Containers, from a real registry. What they share with processes is in the drivers' own tests."""

import base64
import json
import os
import random
import signal
import subprocess

from orbit_api import Labels, Mission, Module, Payload, Restart
from orbit_cli.demo.processes import wait_for
from tests.constellation.agent.test_drivers import sleepers
from tests.harness.lab import unavailable
from tests.harness.making import amounts
from tests.harness.registry import Link


def images_from(registry):
    return "--images", "--insecure-registry", registry.address


def job(name, payload, **fields):
    return Mission(name=name, modules=(Module(payloads=(payload,), restart=Restart.NEVER, **fields),))


def outputs(rig, name):
    rig.finished(name)
    return [
        b"".join(each.data for each in rig.client.read_log(capsule).pieces).decode() for capsule in rig.capsules(name)
    ]


def test_one_command_sends_a_project_runs_it_in_an_image_and_brings_back_30_mib(rig, registry, write, tmp_path):
    for name in ("n1", "n2"):
        (tmp_path / name).mkdir()
        rig.agent(name, *images_from(registry), "--work-dir", tmp_path / name, "--label", f"at={name}")
    data = random.Random(0).randbytes(15 << 20)
    write("project/data", data)
    rig.lab.working_dir, image = tmp_path, registry.push("base")
    for name in ("n1", "n2"):
        flags = "--image", image, "--upload", "project", "--download", f"{name}.out", "--node-selector", f"at={name}"
        rig.orbit("run", *flags, "--", "sh", "-c", f"cat data data >{name}.out")
        assert (tmp_path / f"{name}.out").read_bytes() == data * 2


def test_entrypoint_arguments_variables_user_and_directory_follow_kubernetes(rig, registry):
    if os.geteuid():
        unavailable("only an agent that is root can be another user in a container")
    rig.agent("n1", *images_from(registry))
    config = {"Entrypoint": ["echo", "entry"], "Cmd": ["cmd"], "Env": ["A=image", "B=image"], "WorkingDir": "/app"}
    image = registry.push("app", User="app", **config)
    who = "sh", "-c", "echo $A $B $PWD $HOME $(id -u) $(id -g); touch /new $CAPSULE_HOME/new"
    cases = {
        "entry cmd": {},
        "entry args": {"args": ("args",)},
        "own": {"command": ("echo", "own")},
        "own args": {"command": ("echo", "own"), "args": ("args",)},
        "image mine /app /home/app 1234 99": {"command": who, "env": Labels(B="mine")},
        "image image /tmp / 7 50": {"command": who, "run_as": "7:staff", "working_dir": "/tmp"},
        "image image /app /root 0 0": {"command": who, "run_as": "0"},
        "image image /app /home/app 1234 50": {"command": who, "run_as": ":staff"},
    }
    rig.apply(*(job(f"j{n}", Payload(image=image, **fields)) for n, fields in enumerate(cases.values())))
    assert [outputs(rig, f"j{n}")[0].strip() for n in range(len(cases))] == list(cases)
    assert rig.orbit("run", "--image", image, "--keep-entrypoint", "--", "a", "b").stdout == "entry a b\n"
    cleared = registry.push("cleared", Entrypoint=[""])
    assert rig.orbit("run", "--image", cleared, "--keep-entrypoint", "--", "echo", "a").stdout == "a\n"


def test_a_container_sees_only_the_mounts_that_the_operator_allows_and_leaves_its_image_as_it_was(
    rig, registry, write, tmp_path
):
    write("data/set", "shared")
    (tmp_path / "out").mkdir()
    (tmp_path / "out").chmod(0o777)
    private, image = write("private", "mine"), registry.push("base")
    rig.agent("n1", *images_from(registry), "--mount", f"{tmp_path}/data:/data:ro", "--mount", f"{tmp_path}/out:/out")
    script = "cat /data/set; touch /data/x /sys/x; "
    script += f"echo $(ls -d {private} /usr /mark /proc/{os.getpid()}); touch /mark /out/made"
    for _ in range(2):
        result = rig.orbit("run", "--image", image, "--", "sh", "-c", script)
        assert (result.stdout, result.stderr.count("Read-only")) == ("shared\n", 2)
    assert (tmp_path / "out/made").stat().st_uid != 0


def test_a_node_pulls_once_and_a_mission_stays_on_its_first_digest(rig, registry):
    for name in ("n1", "n2"):
        rig.agent(name, *images_from(registry))
    image = registry.push("app:v", {"version": "first"})
    payload = Payload(image=image, command=("cat", "/version"), requests=amounts(cpu=2))
    rig.apply(job("early", payload, replicas=8))
    assert (outputs(rig, "early"), registry.blobs_served("app")) == (["first"] * 8, 2 * 3)
    registry.push("app:v", {"version": "second"})
    rig.restart()
    rig.client.scale("early", 10)
    rig.apply(job("late", payload))
    assert (outputs(rig, "early"), outputs(rig, "late")) == (["first"] * 10, ["second"])
    assert f"{image}=sha256:" in rig.orbit("describe", "early").stdout


def test_a_pull_that_fails_says_why(rig, registry, start_registry, tmp_path):
    locked, unlisted = start_registry(needs_password=True), start_registry()
    rig.agent("n1", *images_from(registry), "--insecure-registry", locked.address)
    hostile = registry.push("hostile", {"../../../escaped": "x"})
    for image, reason in (
        (f"{registry.address}/missing", "manifest unknown"),
        (locked.push("base"), "authentication required"),
        (unlisted.push("base"), "--insecure-registry"),
        (hostile, "outside its folder"),
        ("-oops", "not the name of an image"),
    ):
        assert reason in rig.orbit("run", f"--image={image}", "true", code=125).stderr
    assert list(tmp_path.rglob("escaped")) == []
    rig.apply(Mission(name="web", modules=(Module(payloads=(Payload(image=f"{registry.address}/late"),)),)))
    rig.until("web", lambda each: "ErrImagePull" in each.reason)
    registry.push("late", Cmd=["sleep", "1000"])
    rig.ready("web")


def test_credentials_come_from_the_usual_auth_file(rig, start_registry, write, monkeypatch):
    locked = start_registry(needs_password=True)
    auths = {"auths": {locked.address: {"auth": base64.b64encode(b"ann:sesame").decode()}}}
    monkeypatch.setenv("REGISTRY_AUTH_FILE", str(write("auth.json", json.dumps(auths))))
    rig.agent("n1", *images_from(locked))
    rig.orbit("run", "--image", locked.push("base"), "true")


def test_work_for_an_image_waits_for_an_agent_that_runs_them(rig, registry, tmp_path):
    plain = rig.agent("plain")
    image = registry.push("base", Cmd=["true"])
    assert "runs no images" in rig.orbit("run", "--image", image, "touch", tmp_path / "on-host", code=125).stderr
    rig.apply(job("asked", Payload(image=image, command=("touch", str(tmp_path / "on-host")))))
    rig.apply(job("only", Payload(image=image)), job("tied", Payload(image=image), node_name="plain"))
    for name in ("asked", "only", "tied"):
        wait_for(lambda name=name: any("runs no images" in each.reason for each in rig.capsules(name)), "the reason")
    rig.agent("able", *images_from(registry))
    assert (rig.finished("asked").execution.exit_code, rig.finished("only").node) == (1, "able")
    assert not (tmp_path / "on-host").exists()
    assert rig.capsules("tied")[0].pending
    plain.kill()
    rig.agent("plain", *images_from(registry))
    assert rig.finished("tied").state == "Succeeded"


def test_the_cache_keeps_to_its_size_but_for_what_runs(rig, registry, tmp_path):
    rig.agent("n1", *images_from(registry), "--cache-size", "9Mi")
    images = [
        registry.push(f"i{n}", {"blob": random.Random(n).randbytes(2 << 20), "bin/again": Link("busybox")})
        for n in range(4)
    ]
    rig.apply(Mission(name="web", modules=(Module(payloads=(Payload(image=images[0], command=("sleep", "1000")),)),)))
    rig.ready("web")
    for image in images[1:]:
        rig.orbit("run", "--image", image, "true")
    wait_for(lambda: len(list((tmp_path / "agents/n1/cache").iterdir())) == 2, "old images to go")
    assert rig.orbit("exec", "web", "--", "wc", "-c", "/blob").stdout.split()[0] == str(2 << 20)
    huge = registry.push("huge", {"blob": bytes(20 << 20)})
    assert "9Mi" in rig.orbit("run", "--image", huge, "true", code=125).stderr


def test_a_container_gets_its_own_gpus_by_cdi(rig, registry, write, tmp_path):
    def device(name, node):
        return {"name": name, "containerEdits": {"deviceNodes": [{"path": f"/dev/gpu{name}", "hostPath": node}]}}

    library = {"hostPath": "/etc/passwd", "containerPath": "/lib/libgpu", "options": ["ro", "bind"]}
    spec = {
        "cdiVersion": "0.6.0",
        "kind": "nvidia.com/gpu",
        "devices": [device("2", "/dev/zero"), device("3", "/dev/full")],
    }
    write("cdi/gpu.json", json.dumps(spec | {"containerEdits": {"env": ["DRIVER=1"], "mounts": [library]}}))
    rig.agent("n1", *images_from(registry), "--gpu-ids", "3,9", "--cdi-dir", tmp_path / "cdi")
    image, script = registry.push("base"), "echo $DRIVER $CUDA_VISIBLE_DEVICES $(ls /dev/gpu* /lib/libgpu)"
    assert rig.orbit("run", "--image", image, "--gpu", 1, "sh", "-c", script).stdout == "1 0 /dev/gpu3 /lib/libgpu\n"
    assert rig.orbit("run", "--image", image, "sh", "-c", script).stdout == "\n"
    assert "has the GPU 9" in rig.orbit("run", "--image", image, "--gpu", 2, "true", code=126).stderr


def test_a_container_does_not_outlive_its_keeper(rig, registry):
    rig.agent("n1", *images_from(registry))
    seconds = f"8{os.getpid()}"
    rig.apply(job("job", Payload(image=registry.push("base"), command=("env", "-i", "sleep", seconds))))
    rig.ready("job")
    assert sleepers(seconds)
    os.kill(int(rig.lab.live_runs()[0].pid.read_text()), signal.SIGKILL)
    assert rig.finished("job").reason.startswith("Interrupted")
    assert not sleepers(seconds)


def test_an_agent_that_lacks_the_programs_or_is_given_a_bad_mount_says_so(lab, start_registry):
    assert "is not on the PATH" in lab.orbit("node", "run", "--images", code=1, PATH="/nowhere").stderr
    assert "full paths" in lab.orbit("node", "run", "--images", "--mount", "data", code=1).stderr
    assert "need --images" in lab.orbit("node", "run", "--mount", "/tmp", code=1).stderr


def test_a_cdi_hook_reads_the_bundle_which_is_on_no_disk_and_a_bad_file_beside_it_does_no_harm(
    rig, registry, write, tmp_path
):
    # As NVIDIA's hooks do: the state on its input names the bundle, whose configuration names the root.
    script = r"""bundle=$(sed 's/.*"bundle":"\([^"]*\)".*/\1/')
    root=$(sed 's/.*"root": {"path": "\([^"]*\)".*/\1/' "$bundle/config.json") && echo hooked >"$root/hooked" """
    hook = {
        "hookName": "createContainer",
        "path": "/bin/sh",
        "args": ["sh", "-c", script],
        "env": ["PATH=/usr/bin:/bin"],
    }
    devices = [{"name": "0", "containerEdits": {"deviceNodes": [{"path": "/dev/gpu0", "hostPath": "/dev/zero"}]}}]
    write(
        "cdi/gpu.json", json.dumps({"kind": "nvidia.com/gpu", "devices": devices, "containerEdits": {"hooks": [hook]}})
    )
    write("cdi/another.yaml", "kind: [")
    write("cdi/vendor.json", json.dumps({"kind": "amd.com/gpu", "devices": devices}))
    rig.agent("n1", *images_from(registry), "--gpu-ids", "0,1", "--cdi-dir", tmp_path / "cdi")
    image, value = registry.push("base"), os.urandom(8).hex()
    rig.lab.orbit("secret", "set", *rig.at, "s", f"TOKEN={value}")
    run = rig.start("run", "--image", image, "--gpu", 1, "--secret", "s", "sh", "-c", "cat /hooked; sleep 600")
    assert run.stdout.readline() == "hooked\n", run.stderr.read()
    found = subprocess.run(
        ["grep", "-rlD", "skip", "--exclude-dir=lab", value, tmp_path], capture_output=True, text=True
    )
    assert found.stdout == ""
    assert "another.yaml is not a CDI file" in rig.orbit("run", "--image", image, "--gpu", 1, "true", code=126).stderr


def test_a_container_is_stopped_with_its_images_signal(rig, registry):
    rig.agent("n1", *images_from(registry))
    script = "trap 'echo quit; exit' QUIT; trap 'echo term; exit' TERM; echo up; while :; do sleep 0.1; done"
    rig.orbit("run", "-d", "--name", "j", "--image", registry.push("base", StopSignal="SIGQUIT"), "sh", "-c", script)
    wait_for(lambda: rig.orbit("logs", "j", code=None).stdout, "it to start")
    rig.orbit("cancel", "j"), rig.orbit("wait", "j", code=1)
    assert rig.orbit("logs", "j").stdout == "up\nquit\n"
    odd = registry.push("odd", StopSignal="SIGNOPE")
    assert "is not a signal" in rig.orbit("run", "--image", odd, "true", code=126).stderr
