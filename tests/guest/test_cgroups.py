"""Boots a QEMU guest with no network on this machine's files, read-only, and runs a test on the guest's cgroups.

Run it with `make test-cgroups`. docs/design/testing.md lists the packages that it needs.
"""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness.lab import ROOT

INIT = """#!/busybox sh
for module in {modules}; do /busybox insmod /$module; done
/busybox mkdir /host
/busybox mount -t 9p -o ro,trans=virtio,version=9p2000.L,cache=loose,msize=512000 host /host
/busybox mount -t proc proc /host/proc
/busybox mount -t sysfs sysfs /host/sys
/busybox mount -t cgroup2 cgroup2 /host/sys/fs/cgroup
/busybox mount -t devtmpfs dev /host/dev
/busybox mount -t tmpfs tmpfs /host/var/tmp
/busybox ip link set lo up
export PATH=/usr/bin:/bin TMPDIR=/var/tmp
/busybox mount -t tmpfs tmpfs /host/run
echo {script} > /host/run/guest-tests
{start}
"""
STARTS = {
    "in_guest.py": "/busybox chroot /host /bin/sh /run/guest-tests; /busybox poweroff -f",
    # Nothing of this machine's own set-up is started: the targets that every service waits for are made empty.
    "under_systemd.py": """
units=/host/run/systemd/system
/busybox mkdir -p $units
for each in sysinit basic network-online; do echo '[Unit]' > $units/$each.target; done
for each in sysinit basic sockets timers network-online; do
    for wanted in /host/etc/systemd/system/$each.target.wants /host/lib/systemd/system/$each.target.wants; do
        [ -d $wanted ] && /busybox mount -t tmpfs tmpfs $wanted
    done
done
/busybox mount -t tmpfs tmpfs /host/var/lib
/busybox printf '%s\\n' '[Unit]' SuccessAction=poweroff-immediate FailureAction=poweroff-immediate '[Service]' \\
    'ExecStart=/bin/sh /run/guest-tests' Environment=TMPDIR=/var/tmp StandardOutput=tty > $units/guest-tests.service
exec /busybox switch_root /host /lib/systemd/systemd --unit=guest-tests.service --default-standard-output=tty
""",
}


@pytest.mark.guest
@pytest.mark.parametrize("file", STARTS)
def test_in_a_guest(tmp_path, file):
    kernel = max(Path("/boot").glob("vmlinuz-*"))
    lookup = [
        "modprobe",
        "-S",
        kernel.name.removeprefix("vmlinuz-"),
        "--show-depends",
        "-a",
        "virtio_pci",
        "9pnet_virtio",
        "9p",
    ]
    lines = subprocess.check_output(lookup, text=True).splitlines()
    modules = list(dict.fromkeys(Path(line.split()[1]) for line in lines if line.startswith("insmod")))
    files = tmp_path / "initramfs"
    files.mkdir()
    for path in (*modules, shutil.which("busybox")):
        shutil.copy(path, files)
    tests = shlex.join(
        [
            sys.executable,
            "-m",
            "pytest",
            "-qs",
            "--tb=short",
            "--color=no",
            "-p",
            "no:cacheprovider",
            f"tests/guest/{file}",
        ]
    )
    script = shlex.quote(f'cd {shlex.quote(str(ROOT))} && {tests}; echo "the guest\'s tests exited with $?"')
    (files / "init").write_text(
        INIT.format(modules=" ".join(each.name for each in modules), script=script, start=STARTS[file])
    )
    (files / "init").chmod(0o755)
    names = "\n".join(each.name for each in files.iterdir())
    subprocess.run(["cpio", "-oH", "newc", "-O", tmp_path / "initrd"], input=names, text=True, cwd=files, check=True)

    qemu = [
        *("qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "2G"),
        *("-nographic", "-no-reboot", "-nic", "none", "-kernel", kernel, "-initrd", tmp_path / "initrd"),
        *("-append", "console=ttyS0 quiet panic=-1 orbit-guest"),
        *("-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,multidevs=remap"),
    ]
    console = subprocess.check_output(qemu, stdin=subprocess.DEVNULL, timeout=1200, text=True, errors="replace")
    print(console)
    assert "the guest's tests exited with 0" in console
