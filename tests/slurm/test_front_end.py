"""What Slurm's commands do on Orbit where a real Slurm has nothing to compare with."""

import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from orbit_cli.demo.processes import wait_for
from orbit_cli.slurm.programs import PROGRAMS
from tests.harness.front_end import FrontEnd
from tests.harness.lab import ROOT, Lab
from tests.harness.rig import lines_of

pytestmark = pytest.mark.xdist_group("front-end")


@pytest.fixture(scope="module")
def front(tmp_path_factory):
    lab = Lab(folder := tmp_path_factory.mktemp("front"))
    try:
        yield FrontEnd(lab, "--notify", f"cat >>{folder}/notices")
    finally:
        lab.close()


def test_the_manuals_script_prints_what_the_manual_shows(front):
    job = front.sh(f"sbatch --parsable --wait {ROOT}/examples/job.sbatch")
    printed = front.sh(f"sort slurm-{job}.out")
    assert f"$ cat slurm-2.out\n{printed}\n```" in (ROOT / "docs/guides/from-slurm.md").read_text()


def test_orbits_own_commands_take_a_jobs_id(front):
    job = front.sh("sbatch --parsable --hold -J same --wrap true")
    other = front.sh("sbatch --parsable --hold -J same --wrap true")
    assert job != other
    assert len(front.sh(f"orbit get missions {job}").splitlines()) == 2
    assert job in front.sh(f"orbit describe {job}")
    after = front.sh(f"orbit run -d --after {job} --job-name later -- echo after").splitlines()[-1]
    front.sh(f"orbit cancel {other}; orbit release {job}; orbit wait {job} {after}")
    assert front.sh(f"orbit logs {after}") == "after"
    front.sh(f"orbit delete mission {job}")
    assert (
        front.sh("sacct -nXP --name same -o JobID,State")
        == f"{job}|COMPLETED\n{other}|CANCELLED by {front.user.pw_uid}"
    )
    assert "Succeeded" in front.sh(f"orbit history {job}")


def test_a_submitters_environment_is_in_no_listing_and_on_no_disk(front):
    job = front.sh(
        "sbatch --parsable --export=ALL,TYPED=hunter3 -o seen --wrap 'echo $PASSWORD | rev; exec sleep 99'",
        PASSWORD="hunter2",
    )
    assert lines_of(front.folder / "seen", 1) == ["2retnuh"]
    shown = front.sh(
        f"orbit get missions {job} -o yaml; orbit get missions -o json; orbit describe {job}; scontrol show job {job}"
    )
    assert "hunter" not in shown
    stored = [each for each in front.lab.directory.rglob("*") if each.is_file() and b"hunter" in each.read_bytes()]
    assert stored == []
    front.sh(f"scancel {job}")


def test_names_comments_and_paths_stay_text(front):
    odd = "$(touch pwned); `touch pwned` 'a\" é"
    job = front.sh(
        'mkdir "$ODD"; sbatch --parsable -W -J "$ODD" --comment "$ODD" -D "$ODD" -o %x '
        "--wrap 'printenv SLURM_JOB_NAME'",
        ODD=odd,
    )
    assert (front.folder / odd / odd).read_text() == f"{odd}\n"
    assert front.sh(f"sacct -nXP -j {job} -o JobName,Comment") == f"{odd}|{odd}"
    assert not list(front.folder.rglob("pwned"))
    assert "control character" in front.sh("sbatch -J $'\\e[2J' --wrap true", code=1)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--licenses matlab", "cannot honour --licenses"),
        ("--reservation r", "cannot honour --reservation"),
        ("--nice=5", "cannot honour --nice=5"),
        ("-c 9", "it needs a node with cpu 9"),
        ("--gres gpu:h100:1", "no node has GPUs of the type 'h100'"),
        ("--qos gold", "there is no PriorityClass 'gold'"),
        ("-d afterok:999999", "there is no job 999999"),
    ],
)
def test_what_cannot_be_done_is_refused_by_name(front, flags, cause):
    assert cause in front.sh(f"sbatch {flags} --wrap true", code=1)


def test_a_bad_directive_names_its_file_and_line(front):
    (front.folder / "bad.sh").write_text("#!/bin/sh\n\n#SBATCH --cpus-per-tusk=2\n")
    assert front.sh("sbatch bad.sh", code=255).endswith("'--cpus-per-tusk=2' (bad.sh, line 3)")


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_script_with_other_line_ends_is_refused_and_not_run_without_its_directives(front, line_end):
    (front.folder / "saved.sh").write_text("#!/bin/sh\n#SBATCH -c 2\ntrue\n", newline=line_end)
    assert "line breaks" in front.sh("sbatch saved.sh", code=1)


def test_a_job_submits_and_lists_in_its_own_team_and_is_no_operator(front):
    front.sh("sbatch -H -A other -J theirs --wrap true")
    (front.folder / "inner.sh").write_text(
        """#!/bin/sh
        sbatch -Q -W -o child --wrap 'echo $SLURM_JOB_ACCOUNT ${SLURM_ARRAY_TASK_ID-none}'
        squeue -h -o %a | sort -u
        sbatch -A other --wrap true || echo refused
        orbit cancel --team other --all || echo refused
        orbit cordon n1 || echo refused
        orbit secret set --team ml s a=b || echo refused
        echo "$CAPSULE_ACCESS" >access
        """
    )
    front.sh("sbatch -W -A ml -a 4 -o inner -e /dev/null inner.sh")
    assert (front.folder / "inner").read_text().split() == ["ml", *["refused"] * 4]
    assert (front.folder / "child").read_text() == "ml none\n"
    stolen = "CAPSULE_ACCESS=$(cat access) ORBIT_CONSTELLATION=this-job:0 squeue"
    assert "not the credentials of a job that runs" in front.sh(stolen, code=1)
    front.sh("scancel -n theirs")


def test_mail_becomes_a_line_for_the_operators_command(front):
    job = front.sh("sbatch --parsable -J told --mail-type BEGIN,FAIL --mail-user ada@example.org --wrap 'exit 3'")
    notices = [json.loads(each) for each in lines_of(front.lab.directory / "notices", 2)]
    assert [(each["event"], each["state"], each["exit_code"]) for each in notices] == [
        ("start", "Running", None),
        ("fail", "Failed", 3),
    ]
    assert {(each["job_id"], each["name"], each["to"]) for each in notices} == {(int(job), "told", "ada@example.org")}


def test_orbit_run_has_the_same_means_without_slurms_commands(front):
    (front.folder / "own.sh").write_text(
        "#!/bin/sh\necho $GIVEN $SLURM_NTASKS >up; trap 'echo told; exit 0' USR1; sleep 99 & wait\n"
    )
    flags = (
        f"--script --export-env --as-me --replicas 2 --tasks 2 --workdir {front.folder} --stdout %x.log --job-name own"
    )
    name = front.sh(f"GIVEN=yes orbit run -d {flags} -- own.sh").splitlines()[-1]
    assert lines_of(front.folder / "up", 1) == ["yes 2"]
    said = front.sh(f"orbit exec --tasks 2 {name} -- printenv SLURMD_NODENAME")
    assert sorted(each[-2:] for each in said.splitlines()) == ["n1", "n2"]
    front.sh(f"orbit signal {name} USR1; orbit wait {name}")
    assert (front.folder / "own.log").read_text() == "told\n"


def test_tasks_that_share_a_file_keep_each_others_lines_and_logs_names_the_file(front):
    job = front.sh("sbatch --parsable -W -a 0-2%1 -o all-%A --wrap 'echo $SLURM_ARRAY_TASK_ID'")
    assert (front.folder / f"all-{job}").read_text().split() == ["0", "1", "2"]
    assert front.sh(f"orbit logs {job}_1 2>&1").endswith(f"{front.folder}/all-{job}")


def test_an_allocation_has_a_cpu_for_each_task_unless_it_says_otherwise(front):
    assert front.sh("orbit run --tasks 3 --export-env -- srun echo hi").split() == ["hi"] * 3


def test_a_name_that_is_also_a_jobs_id_wins_with_a_warning(front):
    job = front.sh("sbatch --parsable -H --wrap true")
    front.sh(f"orbit run -d --hold --name {job} -- true")
    assert f"for job {job}, give wrap-" in front.sh(f"orbit cancel {job} 2>&1")
    front.sh(f"scancel {job}")


def test_installing_replaces_only_orbits_own_programs(lab, write):
    lab.orbit("slurm", "install", lab.directory / "own")
    lab.orbit("slurm", "install", lab.directory / "own")
    assert {each.name for each in (lab.directory / "own").iterdir()} == set(PROGRAMS)
    real = write("real/squeue", "#!/bin/sh\necho the real one\n")
    real.chmod(0o755)
    assert "has another squeue" in lab.orbit("slurm", "install", real.parent, code=1).stderr
    assert [each.name for each in real.parent.iterdir()] == ["squeue"]
    as_the_adapter = {"PATH": f"{lab.directory}/own:{real.parent}", "ORBIT_WANTS_REAL_SLURM": "1"}
    assert subprocess.check_output(["squeue"], env=as_the_adapter) == b"the real one\n"


@pytest.mark.slow
def test_a_step_on_the_scripts_own_node_ends_while_the_constellation_is_down(lab):
    front = FrontEnd(lab)
    step = "srun sh -c 'echo up >>ups; until [ -e go ]; do sleep 0.1; done; echo result'"
    front.sh('sbatch -o out --wrap "$STEP; echo saved"', STEP=step)
    lines_of(front.folder / "ups", 1)
    front.server.kill()
    (front.folder / "go").touch()
    assert lines_of(front.folder / "out", 2) == ["result", "saved"]


@pytest.mark.slow
def test_steps_go_on_while_the_constellation_and_an_agent_restart_and_ids_are_not_used_again(lab):
    front = FrontEnd(lab)
    step = "srun -l sh -c 'echo up >>ups; until [ -e go ]; do sleep 0.1; done; echo done'"
    job = front.sh('sbatch --parsable -N2 -o out -e err --wrap "$STEP; srun echo again"', STEP=step)
    lines_of(front.folder / "ups", 2)
    front.server.kill()
    front.agents[0].kill()
    (front.folder / "go").touch()
    front.restart()
    front.agent("n1", "--memory", "16100Mi", "--gpu", 2, "--gpu-model", "a100")
    front.sh(f"orbit wait {job}; orbit delete mission {job}")
    assert sorted((front.folder / "out").read_text().splitlines()) == ["0: done", "1: done", "again", "again"]
    front.server.kill()
    with ThreadPoolExecutor() as pool:
        later = pool.submit(front.sh, "sbatch --parsable -H --wrap true")
        time.sleep(2)
        front.restart()
    assert int(later.result()) > int(job)
    assert front.sh(f"sacct -nP -j {job} -o JobName,State").split() == [
        f"{e}|COMPLETED" for e in ("wrap", "batch", "sh", "echo")
    ]


@pytest.mark.slow
def test_a_killed_srun_gives_back_its_nodes(lab):
    front = FrontEnd(lab)
    srun = lab.adopt(
        subprocess.Popen(["srun", "-N2", "sh", "-c", "echo up >>ups; sleep 99"], env=front.variables, cwd=front.folder)
    )
    lines_of(front.folder / "ups", 2)
    srun.kill()
    wait_for(lambda: not front.sh("squeue -h"), "the job to end")


@pytest.mark.slow
def test_a_time_limit_warns_the_tasks_and_then_ends_the_job(lab):
    front = FrontEnd(lab)
    task = "trap 'echo warned' USR2; while :; do sleep 0.1; done"
    front.sh("sbatch -W -J late -t 1 --signal USR2@20 -o out --wrap 'srun sh -c \"$TASK\"'", code=1, TASK=task)
    said = (front.folder / "out").read_text()
    assert said.index("warned") < said.index("DUE TO TIME LIMIT")
    assert front.sh("sacct -nXP --name late -o State") == "TIMEOUT"


@pytest.mark.slow
def test_a_job_goes_to_the_cluster_that_has_room_with_a_plane_or_without(lab):
    plane = lab.plane()
    front = FrontEnd(lab, "--fleet", plane.address, name="full", ORBIT_FLEET=plane.address)
    lab.agent("m1", lab.constellation("free", "--fleet", plane.address, nodes=0))
    front.sh("sbatch -N2 --exclusive --wrap 'sleep 99'")
    wait_for(lambda: front.sh("sacctmgr -nP list clusters format=Cluster").split() == ["free", "full"], "both")
    assert front.sh("sbatch -M all -J far --wrap 'sleep 99'").endswith(" on cluster free")
    assert front.sh("sbatch -M full,free --parsable --gpus 1 --wrap true").endswith(";full")
    plane.kill()
    assert front.sh("sbatch -M full,free -J far --parsable --wrap 'sleep 99'").endswith(";free")
    assert front.sh("sacct -M all -nXP --name far -o Cluster").split() == ["free", "free"]
    front.sh("scancel -M free -n far")
    assert "No cluster 'typo'" in front.sh("squeue -M typo", code=1)
