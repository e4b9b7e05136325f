"""What the stand-in kubelet cannot show of the containers that copy files."""

import os
import shutil
import subprocess

import pytest

from orbit_api.client.kubernetes.adapter.pod_files import END_OF_GRACE
from tests.harness.lab import program

# In a process namespace of its own, as in a pod: the first process stands for the pause container.
POD = """chroot "$1" /busybox sh -c "$3" & job=$!
until [ -e "$1/started" ]; do sleep 0.05; done
"$1/busybox" sh -c "$2" sh 1 & hook=$!
wait $job; echo $?; wait $hook; echo $?
"""


@pytest.mark.slow
@pytest.mark.parametrize(("job", "code"), [("exec /busybox sleep 60", 137), ("exit 3", 3)])
def test_a_job_is_killed_at_the_end_of_its_own_grace_and_the_sender_is_not(tmp_path, job, code):
    shutil.copy(program("busybox"), tmp_path)
    unshare = ["unshare", *["--map-root-user"] * bool(os.geteuid()), "--pid", "--fork", "--kill-child", "--mount-proc"]
    words = [*unshare, "sh", "-c", POD, "sh", tmp_path, END_OF_GRACE, f": >/started; {job}"]
    assert subprocess.check_output(words, text=True, timeout=30).split() == [str(code), "0"]
