"""Any file gives a value or an error that names it. These start from good files, to get past the first checks."""

import json

import pytest
import yaml
from hypothesis import given, settings, strategies as st

from orbit_api import InvalidInput, read_files
from orbit_api.client.connections.constellation import check_sendable
from orbit_api.client.files.usage import read_usage
from tests.constellation.test_autoscaling import MANIFEST
from tests.harness.lab import ROOT

OWN = """
{kind: Autoscaler, name: a, max_replicas: 2, tolerance: 0.2, utilization: {cpu: 5},
 up: {window_s: 1, limits: [{change: 1}]}}
---
{kind: Deployment, metadata: {name: d}, spec: {strategy: {rollingUpdate: {maxSurge: 1}}, template: {spec: {containers: [
 {name: c, command: [x], env: [{name: A, value: b}], readinessProbe: {httpGet: {port: 80, path: /}}}]}}}}
"""
TEXTS = [MANIFEST, OWN, *(path.read_text() for path in sorted(ROOT.glob("examples/*.yaml")) if path.stem != "budgets")]
DOCUMENTS = [document for text in TEXTS for document in yaml.safe_load_all(text)]
WORDS = [
    "",
    " ",
    "-1",
    "0",
    "1e999",
    "nan",
    "50%",
    "9" * 30,
    "\0",
    "\ud800",
    "a/b",
    "\uff12",
    "1,5",
    "2026-13-01",
    "1/2/3",
    "0001-01-01T00:00+23:59",
]
SCALARS = st.sampled_from(WORDS) | st.text(max_size=5) | st.integers() | st.floats() | st.booleans() | st.none()
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["name", "cpu", ""]), inner),
    max_leaves=3,
)


def places(value):
    for key in range(len(value)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


def outcome(read, path):
    try:
        return read(path)
    except InvalidInput as error:
        return path.name in str(error)


@pytest.mark.slow
@settings(max_examples=1500)
@given(st.sampled_from(DOCUMENTS), st.integers(0, 10**6), VALUES)
def test_any_value_anywhere_in_a_manifest(tmp_path, document, position, value):
    document = json.loads(json.dumps(document))
    everywhere = list(places(document))
    holder, key = everywhere[position % len(everywhere)]
    holder[key] = value
    (tmp_path / "m.json").write_text(json.dumps(document))
    assert outcome(lambda path: [check_sendable(spec) for spec in read_files(path).specs], tmp_path / "m.json")


@pytest.mark.parametrize(
    ("example", "read"), [("usage.csv", read_usage), ("plan/nodes.csv", read_files), ("plan/workload.csv", read_files)]
)
@settings(max_examples=300)
@given(
    position=st.integers(0, 10**6),
    text=st.sampled_from(WORDS) | st.text(max_size=8) | st.text("0123456789-:/.TZ +", max_size=25),
)
def test_any_text_in_any_cell_of_a_table(tmp_path, example, read, position, text):
    rows = [line.split(",") for line in (ROOT / "examples" / example).read_text().splitlines()[:4]]
    rows[position % len(rows)][position // 7 % len(rows[0])] = text
    (tmp_path / "t.csv").write_text("\n".join(map(",".join, rows)), errors="replace")
    assert outcome(read, tmp_path / "t.csv")
