"""Files as other tools write them."""

import json

import pytest

from orbit_api import InvalidInput, read_files
from orbit_api.client.files.usage import read_usage


def node(name, **capacity):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": {"capacity": capacity}}


A, B = (json.dumps(node(name, cpu="4"), indent="\t") for name in "ab")


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n---\n{B}\n",
        f"---\n{A}\n---\n{B}\n---",
        f"{A}\r\n--- # b\r\n{B}\n...\n",
        f"{A}\n---\nkind: Node\napiVersion: v1\nmetadata: {{name: b}}\nstatus: {{capacity: {{cpu: 4}}}}\n",
    ],
)
def test_json_documents_may_be_separated_as_yamls_are(write, text):
    assert [each.name for each in read_files(write("nodes.json", text)).nodes] == ["a", "b"]


def test_a_node_that_is_still_joining_is_skipped_with_a_warning(write):
    bundle = read_files(write("n.json", json.dumps({"kind": "List", "items": [node("a", cpu="4"), node("new")]})))
    assert ([each.name for each in bundle.nodes], "Node new: has no status.capacity" in bundle.notes[0]) == (
        ["a"],
        True,
    )
    with pytest.raises(InvalidInput, match="1 Node with no capacity"):
        read_files(write("n.json", json.dumps(node("new"))))


@pytest.mark.parametrize("name", ["alibabacloud.com/gpu-count", "amd.com/gpu", "gpu.intel.com/i915"])
def test_a_vendors_gpus_are_named_in_a_warning(write, name):
    bundle = read_files(write("n.json", json.dumps(node("a", cpu="4", **{name: "8"}))))
    assert (bundle.nodes[0].allocatable[name], f"{name} is not counted as gpu" in bundle.notes[0]) == (8, True)


@pytest.mark.parametrize("row", ["Total,,30,70", "Grand total,-,30,70", ",Sum:,30,70", "web Total,,30,70", ",,30,70"])
def test_a_usage_tables_totals_are_no_sample(write, row):
    table = "name,time,cpu_usage_milli,memory_usage_mib\nweb,2026-01-01 10:00,10,30\ntotal,2026-01-01 10:05,20,40\n"
    with_totals, clean = read_usage(write("u.csv", table + row)), read_usage(write("u.csv", table))
    assert (with_totals, list(clean)) == (clean, ["web", "total"])
