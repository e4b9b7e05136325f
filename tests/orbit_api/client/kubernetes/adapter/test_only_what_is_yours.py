"""Orbit changes and deletes only what it made, and what the command names."""

import base64
import copy
import json
import random

import pytest

from orbit_cli.demo.processes import wait_for
from tests.harness.lab import ROOT
from tests.harness.manifests import an_object, claim, deployment, file_of, kube_job, service

HELM = {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": {"meta.helm.sh/release-name": "shop"}}
ON_KUBERNETES = ("--selector", "site in (east,west)")


def image_of(team, name, at="west"):
    return team.get(name, at)["spec"]["template"]["spec"]["containers"][0]["image"]


def test_what_has_left_the_file_is_named_and_goes_only_when_asked_and_a_claim_only_with_its_flag(team):
    web, worker, data = deployment("web"), deployment("worker"), claim("data")
    team.submit([web, worker, data, service("web"), claim("old")])
    said = team.submit([web, data]).stderr
    assert all(f"{team.name}/{each} has left the file" in said for each in ("worker", "web", "old"))
    team.orbit("delete", "mission", "worker")
    everything = ["Deployment/web", "PersistentVolumeClaim/data", "PersistentVolumeClaim/old", "Service/web"]
    assert team.names() == everything
    tried = team.submit([deployment("web", image="app:2"), data], "--prune", "--dry-run").stdout
    assert all(each in tried for each in ("-      - image: app:1", "+      - image: app:2", "-kind: Service"))
    assert "deleted from west (dry run)" in team.delete([web, data], "--dry-run").stdout
    assert (team.names(), image_of(team, "deployment/web")) == (everything, "app:1")
    assert "--delete-volumes deletes it" in team.submit([web, data], "--prune").stderr
    assert team.names() == everything[:3]
    team.submit([web, data], "--prune", "--delete-volumes")
    team.delete([web, data])
    assert team.names() == ["PersistentVolumeClaim/data"]
    team.delete([web, data], "--delete-volumes")
    assert team.names() == []


def test_a_dry_run_of_new_work_leaves_nothing_anywhere_and_shows_no_secret(team, mixed):
    secret = an_object("Secret", "db", stringData={"password": "hunter2"})
    for where in (("--kube-context", "west"), mixed.rig.at):
        said = team.submit([deployment("web"), secret], "--dry-run", *where, at="").stdout
        assert ("+  name: web" in said or "+name: web" in said, "(dry run)" in said) == (True, True)
        assert ("hunter2" in said, base64.b64encode(b"hunter2").decode() in said) == (False, False)
    assert (team.names(), mixed.rig.client.snapshot(team=team.name).missions) == ([], ())


def test_anothers_objects_are_refused_by_their_owners_name_and_never_deleted(team):
    theirs = [deployment("api", metadata=HELM), an_object("Secret", "db", metadata=HELM), claim("data", HELM)]
    team.apply(theirs, "--field-manager=helm")
    ours = [deployment("api", image="app:2"), an_object("Secret", "db"), claim("data"), service("api")]
    assert team.submit(ours, code=1).stderr.count("belongs to Helm's release shop") == 3
    native = [{"kind": "Secret", "name": "db", "data": {"k": "v"}}]
    native += [
        {"kind": "Mission", "name": "own", "modules": [{"payloads": [{"image": "x", "env_from": [{"secret": "db"}]}]}]}
    ]
    assert "belongs to Helm" in team.submit(native, code=1).stderr
    team.delete(ours, "--delete-volumes", code=1)
    assert team.names() == ["Deployment/api", "PersistentVolumeClaim/data", "Secret/db"]
    assert image_of(team, "deployment/api") == "app:1"
    team.submit(ours, "--adopt")
    assert "(unchanged)" in team.submit(ours).stdout
    team.delete(ours, "--delete-volumes")
    assert team.names() == []


@pytest.mark.parametrize("how", [(), ("--server-side",)])
def test_adopting_takes_over_kubectls_fields(team, how):
    team.apply([deployment("api", env={"OLD": "1", "KEPT": "2"})], *how)
    team.kubectl("set", "env", "deployment/api", "BY_HAND=3")
    ours = [deployment("api", env={"KEPT": "2"})]
    assert "belongs to kubectl" in team.submit(ours, code=1).stderr
    tried = team.submit(ours, "--adopt", "--dry-run").stdout
    assert [each.split()[-1] for each in tried.splitlines() if each[:2] in ("- ", "+ ")] == [
        "OLD",
        "'1'",
        "BY_HAND",
        "'3'",
    ]
    team.submit(ours, "--adopt")
    assert team.get("deployment/api")["spec"]["template"]["spec"]["containers"][0]["env"] == [
        {"name": "KEPT", "value": "2"}
    ]


@pytest.mark.parametrize(
    "mark", [("annotate", "meta.helm.sh/release-name=shop"), ("label", "kustomize.toolkit.fluxcd.io/name=shop")]
)
def test_what_another_tool_has_taken_is_neither_changed_nor_pruned(team, mark):
    both = [deployment("web"), an_object("Secret", "db")]
    team.submit(both)
    team.kubectl(mark[0], "secret/db", mark[1])
    assert " shop" in team.submit(both, code=1).stderr
    team.submit(both[:1], "--prune")
    assert team.names() == ["Deployment/web", "Secret/db"]
    team.submit(both, "--adopt")
    team.submit(both[:1], "--prune")
    assert team.names() == ["Deployment/web"]


def test_a_copy_that_kept_orbits_labels_is_not_orbits_and_adopting_it_keeps_an_admins_label(team):
    team.submit([deployment("web")])
    team.apply([deployment("copy", metadata={"labels": team.get("deployment/web")["metadata"]["labels"]})])
    team.kubectl("label", "deployment/copy", "audited=yes")
    assert "belongs to kubectl" in team.submit([deployment("copy")], code=1).stderr
    team.submit([deployment("copy")], "--adopt")
    assert team.get("deployment/copy")["metadata"]["labels"]["audited"] == "yes"


def test_a_file_that_is_split_loses_nothing(team, write):
    web, worker, data, shared = deployment("web"), deployment("worker"), claim("data"), an_object("Secret", "shared")
    team.submit([web, worker, data, shared])
    everything, uid = team.names(), team.get("deployment/worker")["metadata"]["uid"]
    files = "-f", write("web.yaml", file_of(web, shared)), "-f", write("worker.yaml", file_of(worker, data))
    team.orbit("submit", *files, "--prune", "--delete-volumes")
    for each in ([web, shared], [worker, data, shared]):
        team.submit(each, "--prune", "--delete-volumes")
    assert (team.names(), team.get("deployment/worker")["metadata"]["uid"]) == (everything, uid)
    team.delete([worker, data, shared], "--delete-volumes")
    assert team.names() == ["Deployment/web", "Secret/shared"]


def test_a_workload_that_moves_to_another_file_takes_nothing_with_it(team):
    team.submit([deployment("x"), deployment("a"), service("a")])
    team.submit([deployment("b")])
    for _ in range(2):
        team.submit([deployment("x"), deployment("b")], "--prune")
    team.submit([deployment("a"), service("a")], "--prune")
    assert team.names() == ["Deployment/a", "Deployment/b", "Deployment/x", "Service/a"]


def test_what_stays_of_a_file_keeps_what_it_may_need(team):
    said = team.submit([deployment("web"), deployment("worker"), an_object("Secret", "shared")])
    assert "fits nowhere" not in said.stdout
    assert "also came with" in team.delete([deployment("worker"), an_object("Secret", "shared")]).stderr
    assert team.names() == ["Deployment/web", "Secret/shared"]


def test_a_stateful_sets_claims_go_only_with_the_flag_and_only_if_no_one_else_has_them(team):
    db = deployment("db", 0) | {"kind": "StatefulSet"}
    db["spec"] |= {"serviceName": "db", "volumeClaimTemplates": [claim("d")]}
    db["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": "Delete"}
    team.submit([deployment("db", 0)])
    assert "Deployment" in team.submit([db], "--prune").stderr
    own = {"labels": {"app": "db"}}
    team.apply([claim("d-db-0", own), claim("d-db-1", HELM | own), claim("d-db-2", own)])
    team.submit([deployment("reader", 0, claim="d-db-2")])
    assert "would go with it" in team.delete([db], code=1).stderr
    assert "would go with it" in team.orbit("delete", "mission", "db", code=1).stderr
    team.delete([db], "--delete-volumes")
    assert team.names() == ["Deployment/reader", "PersistentVolumeClaim/d-db-1", "PersistentVolumeClaim/d-db-2"]


def test_a_cluster_where_a_teams_only_job_has_ended_is_still_known_to_have_its_work(team, mixed):
    team.submit([kube_job("done", spec={"completions": 0})])
    idle = wait_for(lambda: mixed.client.consumption(team.name, with_idle=True), "a report")
    assert ([each.constellation for each in idle[0].constellations], mixed.client.consumption(team.name)) == (
        ["west"],
        (),
    )


def test_a_job_that_is_to_be_requeued_if_lost_does_not_count_a_disruption(team):
    where = "--kube-context", "west", "--team", team.name
    team.mixed.fresh("run", "-d", *where, "--name", "j", "--image", "x", "--requeue-if-lost", "true")
    (rule,) = team.get("job/j")["spec"]["podFailurePolicy"]["rules"]
    assert (rule["action"], rule["onPodConditions"][0]["type"]) == ("Ignore", "DisruptionTarget")
    team.orbit("cancel", "j")
    assert team.get("job/j")["spec"]["parallelism"] == 0


def test_what_the_release_applied_is_still_orbits_and_loses_what_leaves_the_file(team):
    marks = {"labels": {"orbit/set": "0123456789abcdef", "set.orbit/0123456789abcdef": ""}}
    team.apply(
        [deployment("api", metadata=marks, env={"OLD": "1"})], "--server-side", "--field-manager=orbit-0123456789abcdef"
    )
    team.submit([deployment("api")])
    assert "env" not in team.get("deployment/api")["spec"]["template"]["spec"]["containers"][0]


def test_anothers_namespace_is_left_as_it_is(team):
    team.submit([an_object("Namespace", team.name), deployment("web")])
    assert list(team.get(f"namespace/{team.name}")["metadata"]["labels"]) == ["kubernetes.io/metadata.name"]
    labelled = an_object("Namespace", team.name, metadata={"labels": {"a": "b"}})
    assert "belongs to" in team.submit([labelled, deployment("web")], code=1).stderr


@pytest.mark.parametrize("home", ["east", "west"])
def test_a_file_stays_with_its_claim_when_its_workload_is_renamed(team, home):
    team.submit([deployment("old", 0, claim="data"), claim("data")], at=home)
    said = team.submit([deployment("new", 0, claim="data"), claim("data")], *ON_KUBERNETES, at="")
    assert (f"-> {home} (created" in said.stdout, f"{team.name}/old, which is not in this file" in said.stderr) == (
        True,
        True,
    )


@pytest.mark.parametrize("home", ["east", "west"])
def test_a_file_stays_with_its_service_when_its_workload_is_renamed(team, home):
    service = an_object("Service", "front") | {"spec": {"ports": [{"port": 80}]}}
    service.pop("data", None)
    team.submit([deployment("old", 0), service], at=home)
    said = team.submit([deployment("new", 0), service], *ON_KUBERNETES, at="")
    assert f"-> {home} (created" in said.stdout
    assert f"{team.name}/old, which is not in this file" in said.stderr


def test_objects_with_no_namespace_go_to_the_contexts(team, mixed, write):
    config = json.loads(mixed.west.admin_config.read_text())
    config["contexts"][0]["context"]["namespace"] = team.name
    both = {"KUBECONFIG": f"{write('config', json.dumps(config))}:{mixed.east.admin_config}"}
    file = file_of(deployment("placed", 0), an_object("ConfigMap", "placed", metadata={"namespace": "default"}))
    assert (
        f"{team.name}/placed -> west"
        in mixed.fresh("submit", "-f", "-", "--kube-context", "west", stdin=file, **both).stdout
    )
    again = mixed.fresh("submit", "-f", "-", *ON_KUBERNETES, stdin=file, **both)
    assert (again.stdout, team.names()) == (f"Mission {team.name}/placed -> west (unchanged)\n", ["Deployment/placed"])
    assert mixed.west.call("GET", "namespaces/default/configmaps/placed")
    assert "placed" in mixed.fresh("describe", "placed", "--kube-context", "west", **both).stdout
    mixed.fresh("delete", "-f", "-", stdin=file, **both)
    assert team.names() == []
    anywhere = mixed.fresh("submit", "-f", "-", *ON_KUBERNETES, stdin=file, **both).stdout.split()
    assert anywhere[1:4:2] in ([f"{team.name}/placed", "west"], ["default/placed", "east"])
    mixed.fresh("delete", "-f", "-", stdin=file, **both)


def test_a_job_cannot_be_changed_and_one_with_a_generated_name_is_new_each_time(team):
    team.submit([kube_job("once")])
    said = team.submit([kube_job("once", image="app:2")], code=1).stderr
    assert (said.count("\n"), len(said) < 250, "cannot be changed" in said, "orbit delete" in said) == (
        1,
        True,
        True,
        True,
    )
    generated = kube_job("") | {"metadata": {"generateName": "sweep-"}}
    for _ in range(2):
        assert team.submit([generated, an_object("ConfigMap", "shared")], "--prune").stderr == ""
    assert [each[:10] for each in team.names()] == ["ConfigMap/", "Job/once", "Job/sweep-", "Job/sweep-"]


def test_a_namespaces_admin_submits_a_role_with_its_binding_and_a_refusal_leaves_neither(team, mixed):
    team.kubectl("create", "serviceaccount", "admin")
    team.kubectl(
        "create",
        "role",
        "own",
        "--verb=get,list,create,patch,update,delete",
        "--resource=deployments,roles,rolebindings,pods",
    )
    team.kubectl("create", "rolebinding", "own", "--role=own", f"--serviceaccount={team.name}:admin")
    mixed.west.kubectl("apply", "-f", ROOT / "deploy/kubernetes/submitter")
    as_admin = ("--kubeconfig", mixed.west.kubeconfig(team.name, team.kubectl("create", "token", "admin").strip()))
    rbac = "rbac.authorization.k8s.io"
    role = an_object(
        "Role", "reader", f"{rbac}/v1", rules=[{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]
    )
    binding = an_object(
        "RoleBinding", "reader", f"{rbac}/v1", roleRef={"apiGroup": rbac, "kind": "Role", "name": "reader"}
    )
    before = team.names()
    team.submit(
        [binding | {"subjects": [{"kind": "Nonsense", "name": "x"}]}, role, deployment("web")], *as_admin, code=1
    )
    assert team.names() == before
    team.submit(
        [binding | {"subjects": [{"kind": "ServiceAccount", "name": "web"}]}, role, deployment("web")], *as_admin
    )
    assert set(team.names()) - set(before) == {"Deployment/web", "Role/reader", "RoleBinding/reader"}


def test_a_file_goes_where_all_of_it_can_unless_the_rest_may_be_dropped(team, mixed):
    objects, lab = [deployment("web", 0), service("web")], ("--selector", "site=lab")
    assert "cannot take Service web (--skip-unsupported" in team.submit(objects, *lab, at="", code=1).stderr
    assert "cannot take Service web" in team.submit(objects, *mixed.rig.at, at="", code=1).stderr
    home = team.submit(objects, "--prefer", "site=lab", at="").stdout.split()[3]
    assert team.names(home) == ["Deployment/web", "Service/web"]
    team.delete(objects)
    said = team.submit(objects, *lab, "--skip-unsupported", at="")
    assert ("-> lab" in said.stdout, "skipped 1 object: 1 Service" in said.stderr) == (True, True)
    team.delete(objects)


def test_every_copy_of_a_service_is_updated(team, mixed):
    def submit(image, *flags):
        file = file_of(deployment("web", 0, image=image))
        return mixed.lab.orbit("submit", "-f", "-", "--team", team.name, *flags, stdin=file)

    submit("app:1", "--selector", "site=east")
    team.submit([deployment("web", 0)], "--selector", "site=west", at="")
    assert submit("app:2").stdout.count("(changed)") == 2
    submit("app:3", "--selector", "site=west")
    assert [image_of(team, "deployment/web", at) for at in ("east", "west")] == ["app:2", "app:3"]


@pytest.mark.parametrize("seed", [0])
def test_a_sequence_of_edits_ends_as_it_does_with_kubectl(make_team, seed):
    rng, ours, theirs = random.Random(seed), make_team(), make_team()

    def application():
        env = {name: str(rng.randrange(2)) for name in "ABC" if rng.random() < 0.6}
        labels = {"labels": {"tier": "x"} | ({"extra": "z"} if rng.random() < 0.5 else {})}
        objects = [deployment("web", rng.randint(0, 3), labels, image=f"app:{rng.randrange(2)}", env=env)]
        optional = [deployment("worker", env=env), an_object("ConfigMap", "settings", data=env | {"always": "1"})]
        optional += [
            service("web", *sorted(rng.sample([80, 81, 82], 2))),
            an_object("Secret", "db", data=dict.fromkeys([*env, "k"], "dg==")),
        ]
        objects += [each for each in optional if rng.random() < 0.7]
        return [
            each | {"metadata": each["metadata"] | {"labels": each["metadata"].get("labels", {}) | {"tier": "x"}}}
            for each in copy.deepcopy(objects)
        ]

    def contents(team):
        found = {}
        for each in team.get("deployments,services,configmaps,secrets")["items"]:
            spec = {key: value for key, value in each.get("spec", {}).items() if not key.startswith("clusterIP")}
            labels = {key for key in each["metadata"].get("labels", ()) if "orbit" not in key}
            found[each["kind"], each["metadata"]["name"]] = spec, each.get("data"), labels
        return found

    ours.apply(first := application()), theirs.apply(first)
    ours.submit(first, "--adopt")
    for _ in range(8):
        ours.submit(objects := application(), "--prune")
        theirs.apply(objects, "--prune", "--selector", "tier=x")
        assert contents(ours) == contents(theirs)
