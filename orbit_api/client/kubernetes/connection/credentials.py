"""A kubeconfig user's token or certificate, read afresh from its files or its plugin."""

import asyncio
import json
import os
import signal
from base64 import b64decode, b64encode
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any, NamedTuple

from orbit_api.client.kubernetes.connection.kubeconfig import Access, KubeCluster, Plugin
from orbit_api.primitives.errors import OrbitError

PLUGIN_TIMEOUT_S = 30.0
_FILES_KEPT = timedelta(minutes=1)  # A pod's token is rotated in its file.
_PLUGIN_VERSIONS = tuple(f"client.authentication.k8s.io/{each}" for each in ("v1", "v1beta1", "v1alpha1"))


class NoCredentials(OrbitError):
    pass


class Credentials(NamedTuple):
    """`authorization` is the header's value. `certificate` is PEM, with its key."""

    authorization: str
    certificate: bytes
    expires: datetime | None

    @property
    def has_expired(self) -> bool:
        return self.expires is not None and datetime.now(UTC) >= self.expires


async def credentials_of(access: Access) -> Credentials:
    """The user's credentials. As in kubectl, a plugin runs only if the user has no others. Raises NoCredentials."""
    user = access.user
    try:
        pems = (
            pem_of(user.client_certificate_data, user.client_certificate),
            pem_of(user.client_key_data, user.client_key),
        )
        token = pem_of("", user.token_file).decode().strip() or user.token
    except (OSError, ValueError) as error:
        raise NoCredentials(f"{access.source}: cannot be used: {error}") from None
    basic = user.username and b64encode(f"{user.username}:{user.password}".encode()).decode()
    authorization = f"Bearer {token}" if token else basic and f"Basic {basic}"
    if authorization or any(pems):
        return Credentials(authorization, b"\n".join(pems).strip(), datetime.now(UTC) + _FILES_KEPT)
    if user.exec:
        return await _from_plugin(user.exec, access.cluster)
    if user.auth_provider:
        raise NoCredentials(f"{access.source}: cannot be used: auth-provider is not supported; use an exec plugin")
    return Credentials("", b"", None)


def pem_of(data: str, file: str) -> bytes:
    """A value that a kubeconfig gives in base 64, or else by its file."""
    return b64decode(data) if data else Path(file).read_bytes() if file else b""


async def _from_plugin(plugin: Plugin, cluster: KubeCluster) -> Credentials:
    what = f"the credential plugin {Path(plugin.command).name}"
    if plugin.api_version not in _PLUGIN_VERSIONS:
        raise NoCredentials(f"{what} has an unknown apiVersion, {plugin.api_version}")
    if plugin.interactive_mode == "Always":
        raise NoCredentials(f"{what} needs a terminal (interactiveMode: Always)")
    try:
        status = json.loads(await _output_of(plugin, cluster, what))["status"]
        token, pems = status.get("token"), [status.get(key) or "" for key in ("clientCertificateData", "clientKeyData")]
        expires = datetime.fromisoformat(at).astimezone(UTC) if (at := status.get("expirationTimestamp")) else None
        if token or all(pems):
            return Credentials(f"Bearer {token}" if token else "", "\n".join(pems).strip().encode(), expires)
    except OSError as error:
        raise NoCredentials(f"{what} cannot be run: {error.strerror}. {plugin.install_hint}".strip()) from None
    except (ValueError, KeyError, TypeError, AttributeError):
        pass  # Do not quote the output, which may hold a secret.
    raise NoCredentials(f"{what} printed no ExecCredential with a token, or a certificate and its key")


async def _output_of(plugin: Plugin, cluster: KubeCluster, what: str) -> bytes:
    spec = {"interactive": False, **({"cluster": _cluster_info(cluster)} if plugin.provide_cluster_info else {})}
    info = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec})
    own = {each["name"]: each.get("value", "") for each in plugin.env or ()}
    process = await asyncio.create_subprocess_exec(
        *(plugin.command, *(plugin.args or ())),
        env=os.environ | own | {"KUBERNETES_EXEC_INFO": info},
        stdin=DEVNULL,
        stdout=PIPE,
        stderr=PIPE,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(PLUGIN_TIMEOUT_S):
            output, errors = await process.communicate()
    except BaseException as error:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
        if isinstance(error, TimeoutError):
            raise NoCredentials(f"{what} gave no answer in {PLUGIN_TIMEOUT_S:g}s") from None
        raise
    if process.returncode:
        raise NoCredentials(
            f"{what} exited with {process.returncode}: {errors.decode(errors='replace').strip()[-300:]}"
        )
    return output


def _cluster_info(cluster: KubeCluster) -> dict[str, Any]:
    told = cluster.model_dump(by_alias=True, exclude_defaults=True, exclude={"certificate_authority", "extensions"})
    if authority := pem_of(cluster.certificate_authority_data, cluster.certificate_authority):
        told["certificate-authority-data"] = b64encode(authority).decode()
    for each in cluster.extensions or ():
        if each.get("name") == "client.authentication.k8s.io/exec":
            told["config"] = each.get("extension")
    return told
