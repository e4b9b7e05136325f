import json

import pytest

TOO_BIG = {"restart": "Never", "requests": {"cpu": 64}}
FIRST = {"kind": "Mission", "name": "first", "modules": [{"restart": "Never"}]}


@pytest.mark.parametrize("later", [{"schedule": {"cron": "@daily"}}, {"after": ["first"]}, {"held": True}])
def test_work_that_starts_later_is_placed_as_if_it_started_now(lab, write, later):
    work = write("work.json", json.dumps([FIRST, {"kind": "Mission", "name": "big", "modules": [TOO_BIG]} | later]))
    nodes = write("nodes.csv", "name,cpu_milli,memory_mib\nn,8000,1000\n")
    said = lab.orbit("simulate", "--nodes", nodes, "--workload", work, code=None).stdout
    assert "It does not fit: 1 capsule" in said
