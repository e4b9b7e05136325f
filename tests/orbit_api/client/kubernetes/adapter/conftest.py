import itertools
import json

import pytest

from tests.harness.manifests import file_of

NUMBERS = itertools.count()


class Team:
    """A namespace of its own in both clusters. Commands run on a fresh machine each time."""

    def __init__(self, mixed, name, folder):
        self.mixed, self.name, self._folder = mixed, name, folder
        for kube in (mixed.east, mixed.west):
            kube.call("POST", "namespaces", {"metadata": {"name": name}})

    def orbit(self, *words, **settings):
        return self.mixed.fresh(*words, "--team", self.name, **settings)

    def submit(self, objects, *flags, at="west", **settings):
        where = ("--kube-context", at) if at else ()
        return self.orbit("submit", "-f", "-", *where, *flags, stdin=file_of(*objects), **settings)

    def delete(self, objects, *flags, **settings):
        return self.orbit("delete", "-f", "-", *flags, stdin=file_of(*objects), **settings)

    def kubectl(self, *words, at="west"):
        return getattr(self.mixed, at).kubectl("-n", self.name, *words).stdout

    def apply(self, objects, *flags, at="west"):
        (self._folder / "applied.yaml").write_text(file_of(*objects))
        self.kubectl("apply", "-f", self._folder / "applied.yaml", *flags, at=at)

    def get(self, name, at="west"):
        return json.loads(self.kubectl("get", name, "-o", "json", at=at))

    def patch(self, name, changes, *flags, at="west"):
        self.kubectl("patch", name, "--type=merge", "-p", json.dumps(changes), *flags, at=at)

    def names(self, at="west"):
        listed = self.get("deployments,jobs,services,secrets,configmaps,pvc,roles,rolebindings", at)["items"]
        return sorted(
            f"{e['kind']}/{e['metadata']['name']}" for e in listed if "deletionTimestamp" not in e["metadata"]
        )

    def status(self, name):
        return json.loads(self.orbit("get", "missions", name, "-o", "json").stdout)[0]


@pytest.fixture
def make_team(mixed, tmp_path):
    made = []

    def make():
        made.append(Team(mixed, f"team-{next(NUMBERS)}", tmp_path))
        return made[-1]

    yield make
    for team, at in itertools.product(made, ("east", "west")):
        team.kubectl("delete", "deployments,jobs,statefulsets", "--all", "--wait=false", at=at)


@pytest.fixture
def team(make_team):
    return make_team()
