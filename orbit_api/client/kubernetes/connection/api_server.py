"""Makes requests of an API server, and renews their credentials."""

import asyncio
import os
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from http import HTTPStatus
from typing import NamedTuple

import httpx2 as httpx

from orbit_api.client.kubernetes.connection.credentials import Credentials, NoCredentials, credentials_of, pem_of
from orbit_api.client.kubernetes.connection.kubeconfig import Access
from orbit_api.primitives.address import is_loopback
from orbit_api.primitives.errors import InvalidInput


class Request(NamedTuple):
    method: str
    path: str
    params: Mapping[str, str]
    content: bytes = b""
    content_type: str = ""


class ApiClient:
    def __init__(self, access: Access) -> None:
        """Raises InvalidInput."""
        self._access = access
        self._credentials: Credentials | None = None
        self._certificate = b""
        self._renewing = asyncio.Lock()
        self._replaced: list[httpx.AsyncClient] = []  # Watches may still be using the most recent of these.
        try:
            self._http = self._connect(b"")
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise InvalidInput(f"cannot be used: {error}", source=access.source) from None

    def get(
        self, path: str, params: Mapping[str, str], timeout_s: float
    ) -> AbstractAsyncContextManager[httpx.Response]:
        return self.send(Request("GET", path, params), timeout_s)

    @asynccontextmanager
    async def send(self, request: Request, timeout_s: float) -> AsyncIterator[httpx.Response]:
        """Yields the response before its body is read. Raises NoCredentials, or httpx's errors."""
        credentials = await self._current(refused=None)
        response = await self._send(request, timeout_s, credentials)
        if response.status_code == HTTPStatus.UNAUTHORIZED:
            await response.aclose()
            response = await self._send(request, timeout_s, await self._current(refused=credentials))
        try:
            yield response
        finally:
            await response.aclose()

    async def aclose(self) -> None:
        for http in (self._http, *self._replaced):
            await http.aclose()

    async def _send(self, asked: Request, timeout_s: float, own: Credentials) -> httpx.Response:
        user, server_name = self._access.user, self._access.cluster.tls_server_name
        headers = [
            ("Authorization", own.authorization),
            ("Impersonate-User", user.acts_as),
            ("Content-Type", asked.content_type),
        ]
        headers += [("Impersonate-Group", group) for group in user.as_groups or ()]
        request = self._http.build_request(
            asked.method,
            asked.path,
            params=asked.params,
            content=asked.content or None,
            headers=[header for header in headers if header[1]],
            timeout=timeout_s,
            extensions={"sni_hostname": server_name} if server_name else None,
        )
        return await self._http.send(request, stream=True)

    async def _current(self, refused: Credentials | None) -> Credentials:
        async with self._renewing:
            if self._credentials is None or self._credentials is refused or self._credentials.has_expired:
                self._credentials = None
                credentials = await credentials_of(self._access)
                if credentials.certificate != self._certificate:
                    await self._present(credentials.certificate)
                self._credentials = credentials
            return self._credentials

    async def _present(self, certificate: bytes) -> None:
        """Switches to a new certificate. That needs new connections, since a certificate is sent in the handshake."""
        try:
            http = self._connect(certificate)
        except (OSError, ValueError) as error:
            raise NoCredentials(f"{self._access.source}: its client certificate cannot be used: {error}") from None
        self._replaced.append(self._http)
        self._http, self._certificate = http, certificate
        while len(self._replaced) > 8:
            await self._replaced.pop(0).aclose()

    def _connect(self, certificate: bytes) -> httpx.AsyncClient:
        cluster = self._access.cluster
        url = httpx.URL(cluster.server if "://" in cluster.server else f"https://{cluster.server}")
        authority = pem_of(cluster.certificate_authority_data, cluster.certificate_authority)
        context = ssl.create_default_context(cadata=authority.decode() or None)
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # Older clusters' CAs fail the strict checks.
        if cluster.insecure_skip_tls_verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate:
            with os.fdopen(os.memfd_create("certificate"), "wb", buffering=0) as file:  # ssl reads keys from files.
                file.write(certificate)
                context.load_cert_chain(f"/proc/self/fd/{file.fileno()}", password="")
        is_local = is_loopback(f"{url.host}:0")  # As for kubectl, the environment's proxy then does not apply.
        return httpx.AsyncClient(base_url=url, verify=context, proxy=cluster.proxy_url or None, trust_env=not is_local)
