import pytest

from orbit_api import InvalidInput, read_files
from orbit_api.client.files.tables import Table
from tests.harness.making import amounts

CLEAN = "name,team,cpu_milli,memory_mib\nweb,shop,1500,2048\ndb,shop,500,1024\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n,,,,\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        f"Kapazität, Q3\n\n{CLEAN}".encode("cp1252"),
        f"sep=,\n{CLEAN}",
        f"```csv\n{CLEAN}```\n",
        f"{CLEAN}Total,,2000,3072\n",
        CLEAN.replace("name,team,cpu_milli,memory_mib", "Name,TEAM,CPU milli,Memory (MiB)"),
        CLEAN.replace("1500", '"1,500"').replace("2048", "2.048e3").replace("1024", "1024.0"),
        CLEAN.replace("1500", "1\u00a0500"),
        "memory_mib,owner,cpu_milli,team,name\n2048,x,1500,shop,web\n1024,y,500,shop,db",
    ],
)
def test_a_table_as_people_save_it_reads_as_a_clean_one(write, saved):
    assert read_files(write("saved.CSV", saved)).specs == read_files(write("clean.csv", CLEAN)).specs


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        (CLEAN.replace("1500", "lots"), "line 2: cpu_milli: 'lots' is not a number"),
        (CLEAN.replace("1500", "NaN"), "line 2: cpu_milli: 'NaN' is not a number"),
        (CLEAN.replace("1024", "-1"), "line 3: memory_mib: -1 is negative"),
        (CLEAN.replace("1024", "1e30"), "line 3: memory_mib: 1e30 is too large"),
        (CLEAN.replace("1500", "0.5"), "line 2: cpu_milli: must be a whole number"),
        (CLEAN.replace("2048", "2.048"), "line 2: memory_mib: 2.048 could have thousands or decimals"),
        (CLEAN.replace("1500", "1,500"), "line 2: has 5 cells, and the header 4"),
        (CLEAN.replace("1024", ""), "line 3: memory_mib: is empty"),
        (CLEAN.replace("db", ""), "line 3: name: must not be empty"),
        (CLEAN.replace("db", "web"), "line 3: Mission shop/web is already defined, at "),
        (CLEAN.replace("db", "dé").encode("cp1252"), "line 3: name: 'd\ufffd' has bytes that are not UTF-8"),
        (CLEAN.replace("memory_mib", "ram"), "line 1: a workload table needs a column memory_mib"),
        (CLEAN.replace("team", "name"), "line 1: the column name is there twice"),
        ("name,cpu_milli,memory_mib,num_gpu,gpu_milli\na,1,1,2,2000", "line 2: gpu_milli: must be from 1 to 1000"),
        ("name,cpu_milli,memory_mib,cpu_limit_milli\na,2,1,1", "line 2: requests.cpu: the request, 2m, is above"),
        ("a,b\n1,2", "has no header"),
        ("name,cpu_milli,memory_mib\n", "holds nothing that Orbit can use"),
        ("", "holds nothing that Orbit can use"),
    ],
)
def test_a_bad_table_is_refused_with_its_place_and_cause(write, saved, message):
    path = write("work.csv", saved)
    with pytest.raises(InvalidInput) as error:
        read_files(path)
    assert str(error.value).startswith(str(path))
    assert message in str(error.value)


def test_gpu_columns_give_shares_of_each_device(write):
    table = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
    table += "a,1,1,1,460,T4|A10\nb,1,1,2,500,\nc,1,1,8,,\nd,1,1,0,0,T4"
    demands = [each.modules[0].envelope.demand for each in read_files(write("w.csv", table)).missions]
    assert [(each.gpu_count, each.gpu_share) for each in demands] == [(1, 460), (2, 500), (8, 1000), (0, 0)]
    assert [each.constraints.gpu_models for each in demands] == [("A10", "T4"), (), (), ()]


def test_a_limit_of_zero_is_none_and_usage_is_kept_apart(write):
    table = "name,cpu_milli,memory_mib,cpu_limit_milli,memory_limit_mib,cpu_usage_milli\na,0,64,500,0,250"
    bundle = read_files(write("w.csv", table))
    envelope = bundle.missions[0].modules[0].envelope
    assert (envelope.requests, envelope.limits) == (amounts(memory="64Mi"), amounts(cpu="500m"))
    assert bundle.usage == {("default", "a"): amounts(cpu="250m")}


def test_a_nodes_table_is_known_by_its_columns(write):
    (node,) = read_files(write("x.csv", "sn,cpu_milli,memory_mib,gpu,model\nn1,8000,1024,2,T4")).nodes
    assert (node.allocatable, node.gpu_model) == (amounts(cpu=8, memory="1Gi", gpu=2, pods=110), "T4")


def test_a_table_that_could_be_either_says_how_it_was_read(write):
    table = "name,cpu_milli,memory_mib\na,1,1"
    assert "were read as workload" in read_files(write("pods.csv", table)).notes[0]
    assert "were read as nodes" in read_files(write("nodes.csv", table)).notes[0]
    told = read_files(write("pods.csv", table), table=Table.NODES)
    assert (len(told.nodes), told.notes) == (1, [])
