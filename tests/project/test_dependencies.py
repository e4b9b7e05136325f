"""What `pyproject.toml` declares is what the code needs."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from tests.harness.lab import ROOT, unavailable

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
EXTRAS = PROJECT["optional-dependencies"]
FLOORS = dict(
    re.match(r"([\w-]+)>=([\w.]+)", each).groups()
    for each in (*PROJECT["dependencies"], *EXTRAS["etcd"], *EXTRAS["kubernetes"], *EXTRAS["s3"])
)
PACKAGES = {"orbit_api", "fleet", "constellation", "orbit_cli"}
SYSTEM_PYTHON = "/usr/bin/python3.11"
SMOKE = (
    "orbit_api/client/files",
    "orbit_api/client/kubernetes/formats",
    "stored",
    "orbit_api/net/test_revocation.py",
    "orbit_api/net/test_http.py",
    "orbit_cli/commands/test_run.py",
)


def test_every_library_that_is_imported_is_declared():
    imported = set()
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported.add((getattr(node, "module", None) or node.names[0].name).partition(".")[0])
    providers, declared = packages_distributions(), {*FLOORS, "pydantic-core"}  # pydantic pins its own core.
    libraries = imported - PACKAGES - sys.stdlib_module_names
    assert [each for each in libraries if not declared & {d.lower().replace("_", "-") for d in providers[each]}] == []


@pytest.mark.slow
def test_it_works_with_the_oldest_versions_that_it_allows(tmp_path):
    """Of Python too: Debian 12's 3.11.2 has faults in its regular expressions that later ones lack."""
    if not Path(SYSTEM_PYTHON).exists():
        unavailable(f"there is no {SYSTEM_PYTHON}")
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", tmp_path], check=True)
    python, pins = tmp_path / "bin" / "python", [f"{name}=={floor}" for name, floor in FLOORS.items()]
    tools = ["pytest", "pytest-asyncio", "hypothesis", "selenium"]
    subprocess.run(
        [sys.executable, "-m", "pip", "--python", python, "install", "-q", *pins, *tools, "-e", ROOT], check=True
    )
    smoke = [python, "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-m", "not slow"]
    subprocess.run([*smoke, *(f"tests/{each}" for each in SMOKE)], cwd=ROOT, check=True)
