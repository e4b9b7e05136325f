import pytest
from hypothesis import given, strategies as st

from orbit_api import InvalidInput, Mission, Node, Quota, read_files
from tests.harness.making import amounts

MISSION = """\
kind: Mission
name: web
modules:
  - name: api
    replicas: 2
    requests: {cpu: 500m}
"""
LAUGHS = "a0: &a0 [x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 8)}]\n" for n in range(1, 12)
)


def test_nodes_and_quotas_come_before_missions(write):
    text = f"{MISSION}---\n---\nkind: Quota\nhard: {{cpu: 1}}\n---\nkind: Node\nname: n\ncapacity: {{cpu: 1}}\n"
    assert list(map(type, read_files(write("all.yaml", text)).specs)) == [Node, Quota, Mission]


def test_scalars_mean_what_they_say(write):
    text = "kind: Node\nname: 010\ncapacity: {cpu: 1e3}\nlabels: {spot: no, rack: 1.10, role: }\ntaints:\n"
    (node,) = read_files(write("n.yaml", text)).nodes
    assert (node.name, node.capacity) == ("010", amounts(cpu=1000))
    assert node.labels == {"spot": "no", "rack": "1.10", "role": ""}


def test_anchors_and_merge_keys_work(write):
    text = "- &n {kind: Node, name: a, capacity: {cpu: 2}}\n- {<<: *n, name: b}\n"
    assert [(n.name, n.capacity["cpu"]) for n in read_files(write("n.yaml", text)).nodes] == [("a", 2000), ("b", 2000)]


def test_allocatable_is_capacity_less_the_reserves_and_the_threshold(write):
    text = """
kind: Node
name: n
capacity: {cpu: 16, memory: 32Gi, ephemeral-storage: 100Gi, example.com/fpga: 2}
daemon_reserved: {cpu: 1, memory: 2Gi, ephemeral-storage: 1Gi}
system_reserved: {cpu: 500m, memory: 1Gi, ephemeral-storage: 1Gi}
eviction_threshold: {memory: 512Mi, ephemeral-storage: 10%}
"""
    (node,) = read_files(write("n.yaml", text)).nodes
    others = {"ephemeral-storage": "88Gi", "example.com/fpga": 2}
    assert node.allocatable == amounts(cpu=14.5, memory="28.5Gi", pods=110, **others)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            MISSION.replace("replicas", "replica"),
            "line 5: modules[0].replica: is not a known key; did you mean replicas?",
        ),
        (MISSION.replace("modules", "module"), "line 3: module: is not a known key; did you mean modules?"),
        (MISSION.replace("500m", "half"), "line 6: modules[0].requests.cpu: 'half' is not a quantity"),
        (MISSION.replace("500m", ""), "line 6: modules[0].requests.cpu: has no amount"),
        (MISSION.replace("2", "two"), "line 5: modules[0].replicas: must be a whole number, not 'two'"),
        (MISSION.replace("2", "-2"), "line 5: modules[0].replicas: must be from 0 to 50,000"),
        (MISSION.replace("web", '""'), "line 2: name: must not be empty"),
        (MISSION.replace("web", ""), "line 2: name: is required"),
        (MISSION.replace("Mission", "Mision"), "line 1: kind: 'Mision' is unknown"),
        (MISSION + "    tolerations: [{key: a, efect: NoSchedule}]", "line 7: modules[0].tolerations[0].efect: is not"),
        (MISSION + MISSION, "line 7: the key 'kind' is given twice; is a --- missing?"),
        (MISSION.replace("    replicas", "\treplicas"), "line 5: not valid YAML: a line is indented with a tab"),
        (MISSION.replace("name: web", "name:\u00a0web"), "no-break space"),
        (MISSION.replace("web", "{{ .Values.name }}"), "line 2: a key must be plain text"),
        (MISSION.replace("web", "w\0"), "line 2: has a control character"),
        (
            "kind: Node\nname: n\ncapacity: {cpu: 1}\nsystem_reserved: {cpu: 2}",
            "line 3: capacity.cpu: is less than the 2",
        ),
        ('{"kind": "Node",\n}', "line 2: not valid JSON"),
        ('{"kind": "Node", "kind": "Node"}', "the key 'kind' is given twice"),
        ("- " * 100_000, "is nested more than 64 deep"),
        ('{"a":' * 100_000, "is nested too deeply"),
        (LAUGHS, "aliases expand to more than 1,000,000 values"),
        ("a: &a [*a]", "no anchor 'a' comes before this alias"),
        ("JobID|User\n1|ada", "only `orbit simulate --timed` reads sacct logs"),
        ("just some words", "is neither a table nor an object with a kind"),
        ("# nothing\n", "holds nothing that Orbit can use"),
    ],
    ids=lambda value: value[-30:].encode("unicode_escape").decode(),
)
def test_a_bad_document_is_refused_with_its_place_and_cause(write, text, message):
    path = write("bad.yaml", text)
    with pytest.raises(InvalidInput) as error:
        read_files(path)
    assert str(error.value).startswith(str(path))
    assert message in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"gone\.yaml: no such file or directory"):
        read_files(tmp_path / "gone.yaml")


def test_a_folder_is_read_with_its_subfolders_and_without_other_files(write, tmp_path):
    write("app/a.yml", MISSION)
    write("app/deep/b.json", '{"kind": "Quota", "hard": {"pods": 3}}')
    write("app/service.yaml", "apiVersion: v1\nkind: Service\nmetadata: {name: s}")
    write("app/README.md", "# notes")
    write("app/.git/c.yaml", "not: this")
    bundle = read_files(tmp_path / "app")
    assert (len(bundle), bundle.notes) == (2, ["skipped 1 object: 1 Service"])


WORDS = "kind: apiVersion: metadata: spec: items: name: modules: capacity: Pod Node Mission List 1 - [ ] { } , &a *a"


@given(st.lists(st.sampled_from([*WORDS.split(), "\n", "\n  "]), max_size=25).map(" ".join))
def test_any_text_gives_objects_or_an_error_that_names_the_file(tmp_path, text):
    path = tmp_path / "any.yaml"
    path.write_text(text)
    try:
        assert read_files(path).specs
    except InvalidInput as error:
        assert error.source.startswith(str(path))  # noqa: PT017


def test_a_mission_comes_after_those_that_its_conditions_name(write):
    job = "kind: Mission\nmodules: [{restart: Never}]\n"
    text = f"{job}name: second\njob: {{conditions: [{{mission: first, until: Failed}}]}}\n---\n{job}name: first\n"
    assert [each.name for each in read_files(write("chain.yaml", text)).specs] == ["first", "second"]
