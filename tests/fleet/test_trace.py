"""Alibaba's trace, through real processes."""

import csv
from collections import Counter

import pytest

from orbit_api import Resources
from orbit_cli.demo.processes import wait_for


@pytest.mark.slow
def test_the_trace_is_scheduled_through_the_plane(lab, write, data):
    header, *rows = (data / "openb" / "openb_node_list_all_node.csv").read_text().splitlines()
    pods_file = data / "openb" / "openb_pod_list_default.csv"
    plane = lab.plane()
    servers = [
        lab.constellation(
            f"c{hand}",
            *("--fleet", plane.address, "--data-dir", lab.directory / f"c{hand}"),
            *("--nodes", write(f"{hand}.csv", "\n".join([header, *rows[hand::3]]))),
            nodes=0,
            every="2s",
        )
        for hand in range(3)
    ]
    fleet = lab.fleet(plane)
    wait_for(
        lambda: sum(each.summary.node_count for each in fleet.constellations().constellations) == 1523, "the nodes"
    )

    results = lab.json("submit", "-f", pods_file, "--fleet", plane.address)
    capsules = lab.json("get", "capsules", "--fleet", plane.address)

    # Counted from the files' own numbers, and not from Orbit's.
    nodes = {row["sn"]: row for row in csv.DictReader([header, *rows])}
    pods = {row["name"]: row for row in csv.DictReader(pods_file.read_text().splitlines())}
    assert {each["mission"]: each["constellation"] for each in capsules} == {
        each["name"]: each["constellation"] for each in results
    }
    assert len(capsules) == len(pods) == 8152
    used, shares = Counter(), Counter()
    for capsule in capsules:
        pod, node = pods[capsule["mission"]], capsule["node"]
        if not node:
            assert (capsule["state"], capsule["reason"][:4]) == ("Pending", "0 of")
            continue
        assert len(set(capsule["gpus"])) == int(pod["num_gpu"])
        used.update({(node, column): int(pod[column]) for column in ("cpu_milli", "memory_mib")})
        shares.update({(node, device): int(pod["gpu_milli"]) for device in capsule["gpus"]})
    assert all(amount <= int(nodes[node][column]) for (node, column), amount in used.items())
    assert all(share <= 1000 and device < int(nodes[node]["gpu"]) for (node, device), share in shares.items())
    assert sum(each["hinted"] for each in results) > 7000

    def totals_match():
        consumed = [team.amount for team in fleet.consumption()]
        told = [each.summary.used for each in fleet.constellations().constellations]
        ledgers = [lab.client(server).status() for server in servers]
        admitted = Resources.total(amount for each in ledgers for amount in (each.used, each.pending))
        return told == [each.used for each in ledgers] and consumed == [admitted]

    wait_for(totals_match, "the plane's totals to match the ledgers'")
    assert fleet.consumption()[0].amount["cpu"] == sum(int(pod["cpu_milli"]) for pod in pods.values())
