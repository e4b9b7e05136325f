"""A kubeconfig is read as kubectl reads it. The server is a stand-in on loopback that says who has called."""

import asyncio
import json
import ssl
import sys
from contextlib import aclosing, suppress

import pytest
from aiohttp import web

from orbit_api import InvalidInput
from orbit_api.client.kubernetes.connection import credentials, kubeconfig
from orbit_api.client.kubernetes.connection.api_server import ApiClient
from orbit_api.client.kubernetes.connection.credentials import NoCredentials
from orbit_api.client.kubernetes.connection.kubeconfig import find_access
from orbit_api.client.kubernetes.reporter import reflector
from tests.harness.lab import is_alive

V1 = "client.authentication.k8s.io/v1"


def config(cluster, user, name="c", **more):
    return json.dumps(
        {
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }
        | more
    )


def plugin(code, **fields):
    return {"exec": {"apiVersion": V1, "command": sys.executable, "args": ["-c", code], **fields}}


def printing(**status):
    return f"print({json.dumps({'status': status})!r})"


class Server:
    """Its certificate is for api.example.org alone."""

    def __init__(self, certs):
        self.refused, self.certs = set(), certs

    async def answer(self, request):
        if (token := request.headers.get("Authorization", "")) in self.refused:
            return web.Response(status=401)
        subject = (request.transport.get_extra_info("peercert") or {}).get("subject", ())
        caller = next((value for ((key, value),) in subject if key == "commonName"), token)
        if "watch" in request.query:
            await asyncio.sleep(0.05)
            return web.Response()
        return web.json_response({"caller": caller, "items": [], "metadata": {"resourceVersion": "1"}})


@pytest.fixture
async def server(issue):
    server = Server(certs := issue("plane", "api", host="api.example.org"))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=certs / "ca.crt")
    context.load_cert_chain(certs / "tls.crt", certs / "tls.key")
    context.verify_mode = ssl.CERT_OPTIONAL
    await (runner := web.ServerRunner(web.Server(server.answer))).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    server.port = runner.addresses[0][1]
    server.cluster = {
        "server": f"https://127.0.0.1:{server.port}",
        "certificate-authority": f"{certs.name}/ca.crt",
        "tls-server-name": "api.example.org",
    }
    yield server
    await runner.cleanup()


@pytest.fixture
def client_for(server, write):
    return lambda user, **cluster: ApiClient(find_access(write("config", config(server.cluster | cluster, user)), ""))


async def caller(api):
    async with api.get("api", {}, 10) as response:
        return json.loads(await response.aread())["caller"]


async def test_a_plugin_is_told_of_the_cluster_and_its_token_is_used(client_for):
    code = "import json, os; told = json.loads(os.environ['KUBERNETES_EXEC_INFO'])['spec']['cluster']; "
    code += "print(json.dumps({'status': {'token': os.environ['OWN'] + told['tls-server-name']}}))"
    async with aclosing(client_for(plugin(code, provideClusterInfo=True, env=[{"name": "OWN", "value": "x-"}]))) as api:
        assert await caller(api) == "Bearer x-api.example.org"


async def test_a_plugins_certificate_is_shown(client_for, issue):
    certs = issue("reader", "ada")
    code = printing(
        clientCertificateData=(certs / "tls.crt").read_text(), clientKeyData=(certs / "tls.key").read_text()
    )
    async with aclosing(client_for(plugin(code))) as api:
        assert await caller(api) == "ada"


async def test_a_token_is_renewed_once_it_is_refused_or_has_expired(client_for, server, write):
    status = write("status", "")

    async def after(token, **fields):
        status.write_text(json.dumps({"status": {"token": token, **fields}}))
        return (await caller(api)).split()[1]

    async with aclosing(client_for(plugin(f"print(open({str(status)!r}).read())"))) as api:
        assert [await after("a"), await after("b")] == ["a", "a"]
        server.refused.add("Bearer a")
        assert [await after("c", expirationTimestamp="2020-01-01T00:00:00Z"), await after("d")] == ["c", "d"]


async def test_the_proxy_that_it_names_is_used(client_for, server):
    targets = []

    async def copy(reader, writer):
        with suppress(OSError):
            while data := await reader.read(4096):
                writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        targets.append((await reader.readuntil(b"\r\n\r\n")).split()[1].decode())
        from_server, to_server = await asyncio.open_connection("127.0.0.1", server.port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(copy(reader, to_server), copy(from_server, writer))

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as proxy:
        through = {"proxy-url": f"http://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"}
        async with aclosing(client_for({"token": "t"}, **through)) as api:
            assert (await caller(api), targets) == ("Bearer t", [f"127.0.0.1:{server.port}"])


@pytest.mark.parametrize(
    ("user", "message"),
    [
        (plugin("import sys; sys.exit('log in first')"), "exited with 1: log in first"),
        (plugin("print('secret')"), "printed no ExecCredential"),
        (plugin("", command="absent-plugin", installHint="Install it."), "cannot be run: .* Install it."),
        (plugin(printing(clientCertificateData="a", clientKeyData="b")), "client certificate cannot be used"),
        ({"tokenFile": "absent"}, "cannot be used"),
    ],
)
async def test_credentials_that_cannot_be_had_are_a_clear_error(client_for, user, message):
    async with aclosing(client_for(user)) as api:
        with pytest.raises(NoCredentials, match=message):
            await caller(api)


async def test_a_plugin_that_hangs_after_a_refusal_makes_the_view_stale_and_is_ended(
    client_for, server, tmp_path, monkeypatch
):
    monkeypatch.setattr(reflector, "_OVERDUE_S", 1)
    monkeypatch.setattr(credentials, "PLUGIN_TIMEOUT_S", 4)
    ran = tmp_path / "pids"
    code = f"import os, time; f = open({str(ran)!r}, 'a'); first = not f.tell(); print(os.getpid(), file=f, flush=True)"

    async def until(condition):
        async with asyncio.timeout(30):
            while not condition():  # noqa: ASYNC110
                await asyncio.sleep(0.02)

    async with aclosing(client_for(plugin(f"{code}; first or time.sleep(600); {printing(token='a')}"))) as api:
        nodes = reflector.Reflector(api, "nodes", dict)
        task = asyncio.create_task(nodes.run())
        await until(lambda: not nodes.trouble)
        server.refused.add("Bearer a")
        await until(lambda: "no new watch" in nodes.trouble)
        await until(lambda: "gave no answer" in nodes.trouble)
        task.cancel()
        await asyncio.wait([task])
    assert not any(is_alive(int(pid)) for pid in ran.read_text().split())


def test_files_are_merged_and_the_first_to_name_a_thing_wins(write, monkeypatch):
    first = write("a/config", config({"server": "first", "certificate-authority": "ca"}, {}, **{"current-context": ""}))
    crossed = {"contexts": [{"name": "d", "context": {"cluster": "c", "user": "c"}}], "current-context": "d"}
    second = write("b/config", config({"server": "second"}, {"token": "t"}, **crossed))
    monkeypatch.setenv("KUBECONFIG", f"{first}::{first}.absent:{second}")
    access = find_access(None, "")
    assert (access.context, access.cluster.server, access.user.token) == ("d", "first", "")
    assert access.cluster.certificate_authority == str(first.with_name("ca"))
    with pytest.raises(InvalidInput, match="it has no context 'e'"):
        find_access(None, "e")


def test_in_a_pod_the_service_account_is_only_the_last_resort(write, tmp_path, monkeypatch):
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", write("account/token", "t").parent)
    for name, value in (("HOME", str(tmp_path)), ("KUBERNETES_SERVICE_HOST", "::1"), ("KUBERNETES_SERVICE_PORT", "1")):
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("KUBECONFIG", str(write("config", config({"server": "other"}, {}))))
    assert find_access(None, "").cluster.server == "other"
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "mistyped"))
    with pytest.raises(InvalidInput, match="mistyped: there is no such kubeconfig"):
        find_access(None, "")
    monkeypatch.delenv("KUBECONFIG")
    assert find_access(None, "").cluster.server == "https://[::1]:1"
