"""Keeps a copy of one kind of object, by listing in pages and then watching.

lightkube reads the kubeconfig and signs each request. Its own watch reconnects unseen and waits for ever on a silent
server, so it could not tell when the copy is stale; the list and the watch are therefore made on its HTTP client.
"""

import asyncio
import json
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any, Generic, TypeVar

import httpx2 as httpx
import structlog
import yaml
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter

from constellation.reporting.sources.kubernetes.objects import Json
from orbit_api.address import is_loopback
from orbit_api.backoff import Backoff
from orbit_api.errors import InvalidInput, OrbitError

T = TypeVar("T")
_PAGE = 500
_WATCH_S = 5  # The server ends each watch after this long, which shows that it is still there.
_SILENCE_S = _WATCH_S + 3
_LIST_TIMEOUT_S = 60

log = structlog.get_logger()


class _VersionGone(Exception):
    """The API server no longer has the changes since that version."""


class NotAllowed(OrbitError):
    pass


def connect(kubeconfig: Path | None, context: str) -> httpx.AsyncClient:
    """With no file: the pod's service account, or else $KUBECONFIG or ~/.kube/config."""
    try:
        config = (KubeConfig.from_file(kubeconfig) if kubeconfig else KubeConfig.from_env()).get(context or None)
        if config is None:
            raise ConfigError("it has no current context; give --context")
        is_local = is_loopback(f"{httpx.URL(config.cluster.server).host}:0")  # As for kubectl, no proxy then applies.
        return client_adapter.AsyncClient(config, client_adapter.ConnectionParams(trust_env=not is_local))
    except yaml.YAMLError:  # Its message would quote the file, which holds secrets.
        raise InvalidInput("is not valid YAML", source=str(kubeconfig or "the kubeconfig")) from None
    except (ConfigError, OSError, ValueError, KeyError, TypeError, AttributeError, AssertionError) as error:
        raise InvalidInput(f"cannot be used: {error}", source=str(kubeconfig or "the kubeconfig")) from None


class Reflector(Generic[T]):
    """`keep` gives what to hold of an object, or None. `trouble` says why `items` may be stale, if they may be."""

    def __init__(
        self, http: httpx.AsyncClient, plural: str, keep: Callable[[Json], T | None], fields: str = ""
    ) -> None:
        self._http = http
        self._plural = plural
        self._keep = keep
        self._selector = {"fieldSelector": fields} if fields else {}
        self._version = ""
        self._has_listed = False
        self.items: dict[str, T] = {}
        self.trouble = f"it is listing {plural}"

    async def run(self) -> None:
        """For ever. It raises NotAllowed only before its first list: later, that may be a server that is starting."""
        backoff = Backoff(0.1, 5.0, jitter=0.5)
        while True:
            try:
                if not self._version:
                    await self._list()
                await self._watch()
                backoff.reset()
            except _VersionGone:
                self._version, self.trouble = "", f"it is listing {self._plural} again"
            except (httpx.HTTPError, OSError, ValueError, ConfigError, NotAllowed) as error:
                if isinstance(error, NotAllowed | ConfigError) and not self._has_listed:
                    raise OrbitError(str(error)) from None
                cause = " ".join((str(error) or type(error).__name__).split())[:150]
                if not self.trouble.startswith("its view"):
                    log.warning("the API server is lost", of=self._plural, cause=cause)
                self.trouble = f"its view of {self._plural} is stale: {cause!a}"
            await asyncio.sleep(backoff.next_s())

    async def _list(self) -> None:
        items: dict[str, T] = {}
        params: dict[str, Any] = {"limit": _PAGE, **self._selector}
        while True:
            page = self._checked(
                await self._http.get(f"api/v1/{self._plural}", params=params, timeout=_LIST_TIMEOUT_S)
            ).json()
            for each in page["items"] or ():
                self._put(items, each)
            if not page["metadata"].get("continue"):
                break
            params["continue"] = page["metadata"]["continue"]
        self.items, self._version, self._has_listed = items, page["metadata"]["resourceVersion"], True

    async def _watch(self) -> None:
        params = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(_WATCH_S),
        }
        async with self._http.stream(
            "GET", f"api/v1/{self._plural}", params=params | self._selector, timeout=_SILENCE_S
        ) as response:
            self._checked(response)
            if self.trouble.startswith("its view"):
                log.info("the API server is back", of=self._plural)
            self.trouble, rest = "", b""
            async for chunk in response.aiter_bytes():  # Not by lines: those also end at U+2028, which JSON may hold.
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    self._take(json.loads(line))

    def _take(self, event: Json) -> None:
        kind, changed = event["type"], event["object"]
        if kind == "ERROR":  # Too old, or too new for a server that was restored. Either way a list is the cure.
            raise _VersionGone
        if kind == "DELETED":
            self.items.pop(_key(changed), None)
        elif kind != "BOOKMARK":
            self._put(self.items, changed)
        self._version = changed["metadata"]["resourceVersion"]

    def _put(self, items: dict[str, T], each: Json) -> None:
        if (kept := self._keep(each)) is None:
            items.pop(_key(each), None)
        else:
            items[_key(each)] = kept

    def _checked(self, response: httpx.Response) -> httpx.Response:
        if response.status_code in (HTTPStatus.GONE, HTTPStatus.GATEWAY_TIMEOUT):
            raise _VersionGone
        if response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            needs = "it needs the role in deploy/kubernetes/reporter"
            raise NotAllowed(
                f"the API server will not list or watch {self._plural} ({response.reason_phrase}); {needs}"
            )
        return response.raise_for_status()


def _key(each: Json) -> str:
    metadata = each["metadata"]
    return f"{metadata['namespace']}/{metadata['name']}" if "namespace" in metadata else str(metadata["name"])
