import base64
import zlib
from dataclasses import replace

import grpc
import pytest
from cryptography.exceptions import InvalidTag

from constellation.server.sealing import Keyring
from orbit_api import EnvSource, InvalidInput, Kind, Restart, Secret
from orbit_api.net.channel import open_channel
from orbit_api.net.protocol import versioned
from orbit_api.v1.agents_pb2 import GetSecretsRequest
from orbit_api.v1.agents_pb2_grpc import AgentsStub
from tests.harness.making import work
from tests.harness.rig import Rig

VALUE = "opensesame"
MANIFEST = f"""
apiVersion: v1
kind: Secret
metadata: {{name: db}}
data: {{password: {base64.b64encode(VALUE.encode()).decode()}, user: b2xk}}
stringData: {{user: ann}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{name: settings}}
data: {{LEVEL: 3, MODE: quiet, app.conf: "x=1"}}
---
apiVersion: batch/v1
kind: Job
metadata: {{name: job}}
spec:
  template:
    spec:
      volumes: [{{name: conf, configMap: {{name: settings, items: [{{key: app.conf, path: main.conf}}]}}}}]
      containers:
        - name: c
          command: [sh, -c, 'echo $LEVEL $MODE $DB_user $URL "[$GONE]" $(cat etc/app/main.conf)']
          envFrom: [{{configMapRef: {{name: settings}}}}, {{secretRef: {{name: db}}, prefix: DB_}}]
          env:
            - {{name: MODE, value: loud}}
            - {{name: KEY, valueFrom: {{secretKeyRef: {{name: db, key: password}}}}}}
            - {{name: URL, value: "db://$(KEY)"}}
            - {{name: GONE, valueFrom: {{secretKeyRef: {{name: none, key: x, optional: true}}}}}}
          volumeMounts: [{{name: conf, mountPath: /etc/app}}]
"""


def needing(name, secret="db"):
    return work(
        name,
        "sh",
        "-c",
        f'test "$password" = {VALUE[:4]}""{VALUE[4:]}',
        payload={"env_from": (EnvSource(secret=secret),)},
        restart=Restart.NEVER,
    )


@pytest.mark.parametrize("verb", ["apply", "submit"])
def test_kubernetes_secrets_and_config_maps_reach_the_container(rig, verb):
    rig.agent()
    assert "warning" not in rig.orbit(verb, "-f", "-", stdin=MANIFEST).stderr
    rig.finished("job")
    assert rig.orbit("logs", "job").stdout == f"3 loud ann db://{VALUE} [] x=1\n"


@pytest.mark.slow
def test_a_value_shows_in_no_listing_log_or_error(rig, write):
    agent = rig.agent()
    said = []
    said.append(
        rig.lab.orbit("secret", "set", "db", *rig.at, "password", "--from-file", "cert=-", stdin="\0", password=VALUE)
    )
    said.append(
        rig.orbit(
            "run",
            "--secret",
            "TOKEN=db/password",
            "--secret-file",
            "k=db/password",
            "sh",
            "-c",
            'test "$TOKEN" = "$(cat k)"',
        )
    )
    said += [
        rig.orbit(*words)
        for words in (("get", "secrets"), ("get", "missions", "-o", "json"), ("describe", "secret", "db", "-o", "json"))
    ]
    said.append(rig.lab.orbit("secret", "set", "db", *rig.at, VALUE, code=1))
    for faulty in (
        f"{{kind: Secret, name: s, data: {VALUE}}}",
        f"{{kind: Secret, name: s, data: {{k: [{VALUE}]}}}}",
        f"{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, data: {{k: {VALUE}!}}}}",
        f"{{apiVersion: v1, kind: Secret, metadata: {{name: s}}, stringData: [{VALUE}]}}",
    ):
        said.append(rig.orbit("apply", "-f", "-", stdin=faulty, code=1))
    assert "also has the keys cert, password" in rig.lab.orbit("secret", "set", "db", *rig.at, "k=v", code=1).stderr
    assert "has no key typo" in rig.orbit("run", "--secret", "db/typo", "true", code=125).stderr
    (seen,) = rig.client.snapshot(Kind.SECRET).secrets
    watched = next(
        event.record for each in rig.client.watch(0) for event in each.events if isinstance(event.record, Secret)
    )
    assert dict(seen.data) == dict(watched.data) == {"cert": b"", "password": b""}
    with pytest.raises(InvalidInput, match="came from a listing"):
        rig.client.apply([seen])
    texts = [*(each.stdout + each.stderr for each in said), rig.server.log.read_text(), agent.log.read_text()]
    assert [each for each in (*texts, repr(Secret(name="s", data={"k": VALUE}))) if VALUE in each] == []


def test_a_capsule_waits_for_its_own_teams_secret_which_only_its_node_is_given(rig, lab):
    rig.agent()
    rig.apply(Secret(name="db", team="other", data={"password": VALUE}), needing("job"))
    rig.until("job", lambda each: each.reason == "Waiting: there is no Secret db in team default")
    rig.agent("n2")
    (run,) = (lab.directory / "agents/n1/runs").iterdir()
    with open_channel(rig.server.address) as channel, pytest.raises(grpc.RpcError, match="not on this node"):
        versioned(AgentsStub(channel)).GetSecrets(GetSecretsRequest(node="n2", run_id=run.name), timeout=10)
    rig.apply(Secret(name="db", data={"password": VALUE}))
    assert rig.finished("job").state == "Succeeded"


@pytest.mark.slow
def test_with_a_key_no_journal_or_backup_holds_a_value_and_keys_can_be_changed(lab, write, tmp_path):
    first, second = write("first.key", "1" * 44 + "\n"), write("second.key", "2" * 44)
    rig = Rig(lab, journal=("--data-dir", tmp_path / "lab", "--secret-key", first))
    rig.agent()
    secret = Secret(name="db", data={"password": VALUE, "empty": ""})
    assert [each.effect for each in rig.client.apply([secret, secret])] == ["created", "unchanged"]
    kept = [
        zlib.decompress(rig.client.backup().partition(b"\n")[2]),
        *(each.read_bytes() for each in (tmp_path / "lab").iterdir()),
    ]
    assert (any(b"password" in each for each in kept), any(VALUE.encode() in each for each in kept)) == (True, False)

    rig.restart("--data-dir", tmp_path / "lab")
    rig.apply(needing("job"))
    rig.until("job", lambda each: "lacks that --secret-key" in each.reason)
    with pytest.raises(InvalidInput, match="started without --secret-key"):
        rig.client.apply([secret])
    rig.restart("--data-dir", tmp_path / "lab", "--secret-key", second, "--secret-key", first)
    assert rig.finished("job").state == "Succeeded"
    rig.restart("--data-dir", tmp_path / "lab", "--secret-key", second)
    rig.apply(needing("later"))
    assert rig.finished("later").state == "Succeeded"
    short = lab.orbit("constellation", "serve", "--name", "c", "--secret-key", write("short", "x"), code=1)
    assert "short: a key has 32 to 4096 random bytes" in short.stderr


def test_a_value_that_was_sealed_earlier_still_opens_and_only_in_its_own_place(write):
    keyring, sealed = (
        Keyring([write("key", "1" * 44)]),
        bytes.fromhex("40debcf4340584af318b53fb1bed5d81edbb54769631aa2098992f"),
    )
    stored = Secret(name="db", data={"password": sealed}, sealed_by="cd0e388507bdab3b")
    assert keyring.unseal(stored).data["password"] == VALUE.encode()
    with pytest.raises(InvalidTag):
        keyring.unseal(replace(stored, team="other"))
