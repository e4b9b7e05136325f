"""One command line gives one result on a Constellation, in Kubernetes and in Slurm."""

import base64
import json
import os
import shutil

import pytest

from orbit_cli.demo.processes import wait_for
from tests.harness.manifests import an_object, file_of
from tests.harness.web import free_port

SITES = ["lab", "east", "west", "hpc"]
TOKEN = "it's $ecret\n`two` lines\n"
SCRIPT = 'mkdir out; { sha256sum "data/a b"; ./tool; printf "[%s]" "$TOKEN"; cat keys/token; } >out/result; echo done'


def at(site):
    return "--selector", f"site={site}"


def test_the_same_command_brings_back_the_same_file_from_each_cluster(fleet, write, tmp_path):
    write("data/a b", os.urandom(3 << 20))
    write("tool", "#!/bin/sh\necho from the upload\n").chmod(0o755)
    assert fleet.orbit("secret", "set", "api", "TOKEN", TOKEN=TOKEN).stdout.count("created in") == 4
    flags = "--upload", ".", "--download", "out", "--secret", "api", "--secret-file", "keys/token=api/TOKEN"
    results = set()
    for site in SITES:
        ran = fleet.orbit(
            "run", *at(site), "--name", f"same-{site}", "--image", fleet.image, *flags, "--", "sh", "-c", SCRIPT
        )
        assert (ran.stdout, f"-> {site}" in ran.stderr) == ("done\n", True)
        results.add((tmp_path / "out/result").read_text())
        shutil.rmtree(tmp_path / "out")
        fleet.orbit("cp", f"same-{site}:out/result", "again")
        results.add((tmp_path / "again").read_text())
        (tmp_path / "again").unlink()
    (result,) = results
    assert result.endswith(f"  data/a b\nfrom the upload\n[{TOKEN}]{TOKEN}")

    shown = [
        fleet.orbit(*each).stdout for each in (("get", "missions", "-o", "json"), ("get", "secrets", "-o", "json"))
    ]
    shown += [fleet.orbit(verb, f"same-{site}").stdout for verb in ("describe", "logs") for site in ("east", "hpc")]
    shown.append(fleet.east.kubectl("get", "jobs,pods,events", "-o", "json").stdout)
    assert not [each for each in shown if "X-Amz" in each or "$ecret" in each]
    assert sorted(each["constellation"] for each in json.loads(shown[1])) == sorted(SITES)
    in_cluster = "".join(
        base64.b64decode(value).decode()
        for each in json.loads(fleet.east.kubectl("get", "secrets", "-o", "json").stdout)["items"]
        for value in each["data"].values()
    )
    assert "X-Amz-Signature" in in_cluster
    assert fleet.s3.variables["AWS_SECRET_ACCESS_KEY"] not in in_cluster
    (stored,) = (
        each
        for each in fleet.slurm.home.glob(".local/**/*")
        if each.name != "result" and each.is_file() and b"$ecret" in each.read_bytes()
    )
    assert (stored.parts[-4], stored.stat().st_mode & 0o077, stored.parent.stat().st_mode & 0o077) == ("values", 0, 0)

    assert len(fleet.s3.names_in(fleet.store)) == 4
    for site in SITES:
        fleet.orbit("delete", "mission", f"same-{site}")
    assert fleet.s3.names_in(fleet.store) == []
    assert "orbit-links" not in fleet.east.kubectl("get", "secrets").stdout


@pytest.mark.parametrize("site", ["lab", "east", "hpc"])
def test_a_failed_jobs_files_come_back_and_a_missing_download_is_no_success(fleet, tmp_path, site):
    run = "run", *at(site), "--image", fleet.image, "--download", "out"
    fleet.orbit(*run, "--", "sh", "-c", "echo half >out; exit 3", code=3)
    assert (tmp_path / "out").read_text() == "half\n"
    assert "left no 'out'" in fleet.orbit(*run, "--", "true", code=125).stderr


@pytest.mark.parametrize("site", ["east", "hpc"])
def test_each_task_of_an_array_starts_from_the_upload_and_has_its_own_results(fleet, write, tmp_path, site):
    write("code/n", "task ")
    script = "echo $JOB_COMPLETION_INDEX >>n"
    flags = "--name", f"sweep-{site}", "--array", "0-2", "--upload", "code", "--download", "n"
    fleet.orbit("run", *at(site), "--image", fleet.image, *flags, "--", "sh", "-c", script)
    assert [each.read_text() for each in sorted(tmp_path.glob("sweep-*/n"))] == [f"task {n}\n" for n in range(3)]


def test_slurm_runs_an_images_own_command_in_its_own_folder_and_says_why_it_cannot_pull_one(fleet):
    image = fleet.registry.push(
        "app:1", {"app": None}, WorkingDir="/app", Entrypoint=["sh", "-c", 'pwd; echo "$0$A"'], Cmd=["own"]
    )
    assert fleet.orbit("run", *at("hpc"), "--image", image, "-e", "A=$(id),b").stdout == "/app\nown$(id),b\n"
    assert (
        fleet.orbit("run", *at("hpc"), "--image", image, "--keep-entrypoint", "--", "$HOME").stdout == "/app\n$HOME\n"
    )
    assert "manifest unknown" in fleet.orbit("run", *at("hpc"), "--image", f"{image}0", "--", "true", code=125).stderr


def test_a_command_with_no_image_runs_anywhere_once_the_profile_has_a_default(fleet):
    assert "--default-image" in fleet.orbit("run", *at("east"), "--", "echo", "hi", code=125).stderr
    for site in ("lab", "east", "hpc"):
        assert fleet.orbit("run", *at(site), "--default-image", "busybox", "--", "echo", "hi").stdout == "hi\n"


def test_work_goes_only_where_its_secret_is(fleet):
    fleet.orbit("secret", "set", "only-here", "KEY=1", "--slurm", "hpc=login")
    ran = fleet.orbit("run", "--image", fleet.image, "--secret", "only-here", "--", "sh", "-c", "echo $KEY")
    assert (ran.stdout, "-> hpc" in ran.stderr) == ("1\n", True)
    fleet.orbit("delete", "secret", "only-here")
    refused = fleet.orbit(
        "run", "--name", "none", "--image", fleet.image, "--secret", "only-here", "--", "true", code=125
    )
    assert refused.stderr.count("it lacks Secret only-here") == 4
    assert fleet.homes("none") == []


def test_a_hint_names_no_cluster_that_cannot_run_the_work(fleet):
    def hinted(fields, top=""):
        mission = f"kind: Mission\nname: m\n{top}\nmodules: [{{requests: {{cpu: 1}}, {fields}}}]"
        answer = fleet.lab.json("hint", "-f", "-", stdin=mission)
        return sorted(each["constellation"] for each in (answer["hint"], *answer["alternatives"]))

    assert hinted("restart: Never, payloads: [{image: a}]") == sorted(SITES)
    assert hinted("restart: Never, payloads: [{command: [a]}]") == ["hpc", "lab"]
    assert hinted("restart: Never, payloads: [{image: a}]", "gang: true") == ["hpc", "lab"]
    assert hinted("payloads: [{image: a}]") == ["east", "lab", "west"]


def test_bad_settings_fail_with_their_cause_and_leave_nothing(fleet, write):
    write("file", "x")
    run, before = ("run", "--name", "bad", "--image", fleet.image, "--upload", "."), fleet.s3.names_in(fleet.store)
    nowhere = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{free_port()}"}
    assert "Could not connect" in fleet.orbit(*run, *at("east"), "--", "true", code=125, **nowhere).stderr
    assert (
        "SignatureDoesNotMatch"
        in fleet.orbit(*run, *at("east"), "--", "true", code=125, AWS_SECRET_ACCESS_KEY="x").stderr
    )
    assert "--files-store s3://" in fleet.orbit(*run, *at("east"), "--files-store", "", "--", "true", code=125).stderr
    (profile := fleet.slurm.home / ".profile").rename(hidden := profile.with_name("hidden"))
    try:
        assert "has no apptainer" in fleet.orbit(*run, *at("hpc"), "--", "true", code=125).stderr
    finally:
        hidden.rename(profile)
    assert "allocation failure" in fleet.orbit(*run, *at("hpc"), "--memory", "90Ti", "--", "true", code=125).stderr
    assert (fleet.homes("bad"), fleet.s3.names_in(fleet.store)) == ([], before)
    assert not list(fleet.slurm.home.glob(".local/**/incoming/*"))
    assert "orbit-links" not in fleet.east.kubectl("get", "secrets").stdout


def test_an_expired_link_is_named_and_a_retry_renews_it_and_resumes_from_the_downloads(fleet, tmp_path):
    def state():
        return fleet.lab.json("get", "missions", "late")[0]

    fleet.fill("east")
    script = "echo more >>count; [ $(wc -l <count) = 2 ]"
    fleet.orbit(
        "run", "-d", *at("east"), "--name", "late", "--image", "x", "--download", "count", "--", "sh", "-c", script
    )
    (links,) = fleet.east.kubectl("get", "secrets", "-l", "orbit/links", "-o", "name").stdout.split()
    fleet.east.kubectl("patch", links, "-p", json.dumps({"stringData": {"expires": "1"}}))
    fleet.free("east")
    wait_for(lambda: state()["state"] == "Failed", "it to fail", 60)
    assert (state()["reason_code"], "have expired" in state()["reason"]) == ("UploadError", True)
    for code in (1, 0):
        assert "retried" in fleet.orbit("retry", "late").stdout
        fleet.orbit("wait", "late", code=code)
    fleet.orbit("cp", "late")
    assert (tmp_path / "count").read_text() == "more\nmore\n"
    assert "has nothing that failed" in fleet.orbit("retry", "late").stdout


def test_a_job_whose_results_the_bucket_refused_has_failed(fleet):
    fleet.fill("east")
    fleet.orbit("run", "-d", *at("east"), "--name", "lost", "--image", "x", "--download", "out", "--", "touch", "out")
    (links,) = json.loads(fleet.east.kubectl("get", "secrets", "-l", "orbit/links", "-o", "json").stdout)["items"]
    spoilt = base64.b64decode(links["data"]["put-0"]).decode().replace("X-Amz-Expires=604800", "X-Amz-Expires=1")
    fleet.east.kubectl(
        "patch", "secret", links["metadata"]["name"], "-p", json.dumps({"stringData": {"put-0": spoilt}})
    )
    fleet.free("east")
    assert (
        "DownloadError: the bucket answered with status 403"
        in fleet.orbit("wait", "lost", "--files-store", "", code=1).stdout
    )
    fleet.east.kubectl("delete", "pods", "--selector=job-name=lost")
    assert "not in the bucket" in fleet.orbit("wait", "lost", code=1).stdout


def test_a_cancelled_job_is_retried_as_it_was(fleet):
    fleet.orbit("run", "-d", *at("east"), "--name", "again", "--image", "x", "--", "sleep", "8")
    fleet.orbit("cancel", "again")
    fleet.orbit("wait", "again", code=1)
    wait_for(lambda: not fleet.orbit("retry", "again", code=None).returncode, "its pods to stop")
    fleet.orbit("wait", "again", "--timeout", "60s")


def test_the_containers_that_copy_files_keep_within_a_limit_range(fleet, write, tmp_path):
    bounds = {"type": "Container", "min": {"cpu": "50m", "memory": "16Mi"}, "max": {"cpu": "500m", "memory": "1Gi"}}
    limits = an_object("LimitRange", "tight", spec={"limits": [bounds | {"maxLimitRequestRatio": {"cpu": "1500m"}}]})
    fleet.east.kubectl("apply", "-f", write("range.yaml", file_of(limits)))
    try:
        flags = "--kube-context", "east", "--image", "x", "--upload", ".", "--download", "out"
        fleet.orbit("run", *flags, "--", "cp", "range.yaml", "out")
    finally:
        fleet.east.kubectl("delete", "limitrange", "tight")
    assert (tmp_path / "out").read_text() == file_of(limits)


def test_detached_work_is_refused_links_that_would_expire_with_temporary_credentials(fleet):
    run = "run", "-d", *at("east"), "--image", "x", "--download", "out", "--", "true"
    assert "credentials are temporary" in fleet.orbit(*run, code=125, AWS_SESSION_TOKEN="x").stderr


def test_a_slurm_job_whose_profile_ends_the_shell_has_not_succeeded(fleet):
    usual = (profile := fleet.slurm.home / ".profile").read_text()
    profile.write_text('[ -z "$SLURM_JOB_ID" ] || exit 0')
    try:
        assert fleet.orbit("run", *at("hpc"), "--", "true", code=None).returncode
    finally:
        profile.write_text(usual)
