"""Installs a release of Orbit from this repository's history, so that tests can upgrade from it."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).parents[2]
RELEASE = "94f7bdc"


def in_history():
    if not shutil.which("git"):
        return False
    return not subprocess.run(["git", "cat-file", "-e", RELEASE], cwd=ROOT, capture_output=True).returncode


class Installation:
    """A virtual environment with a copy of Orbit of its own. It borrows the libraries that the tests have."""

    def __init__(self, folder):
        self.folder = folder
        self.python = str(folder / "bin" / "python")
        self.orbit = (self.python, "-P", "-m", "orbit_cli")

    def create(self):
        venv.create(self.folder, clear=True, symlinks=True)
        (packages,) = self.folder.glob("lib/python*/site-packages")
        (packages / "libraries.pth").write_text(sysconfig.get_path("purelib"))

    def install(self, source):
        pip = (sys.executable, "-m", "pip", "--python", self.python, "install", "--quiet", "--no-index")
        subprocess.run([*pip, "--no-deps", "--no-build-isolation", "--force-reinstall", source], check=True)

    def install_release(self):
        with tempfile.TemporaryDirectory() as scratch:
            archive = Path(scratch, "orbit.tar.gz")
            subprocess.run(["git", "archive", "--prefix=orbit/", "-o", archive, RELEASE], cwd=ROOT, check=True)
            self.install(archive)


def released():
    """It is installed once, inside the tests' own environment, and shared by tests that run side by side."""
    installation = Installation(Path(sys.prefix, "releases", RELEASE))
    installation.folder.parent.mkdir(exist_ok=True)
    with FileLock(installation.folder.with_suffix(".lock")):
        if not (done := installation.folder / "installed").exists():
            installation.create()
            installation.install_release()
            done.touch()
    return installation
