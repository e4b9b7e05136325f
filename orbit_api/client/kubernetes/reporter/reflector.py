"""Keeps a copy of one kind of object, by listing in pages and then watching, and knows when that copy is stale."""

import asyncio
import json
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Generic, TypeVar

import httpx2 as httpx
import structlog

from orbit_api.client.kubernetes.connection.api_server import ApiClient
from orbit_api.client.kubernetes.connection.credentials import NoCredentials
from orbit_api.client.kubernetes.reporter.objects import Json
from orbit_api.net.backoff import Backoff
from orbit_api.primitives.errors import OrbitError

T = TypeVar("T")
_PAGE = 500
_WATCH_S = 5  # The server ends each watch after this long, which shows that it is still there.
_SILENCE_S = _WATCH_S + 3
_OVERDUE_S = _WATCH_S + 5
_LIST_TIMEOUT_S = 60

log = structlog.get_logger()


class _VersionGone(Exception):
    """The API server no longer has the changes since that version."""


class NotAllowed(OrbitError):
    pass


class Reflector(Generic[T]):
    """`keep` returns what to store of an object, or None.

    `on_new` gets each object that appears after the first list.
    """

    def __init__(
        self,
        api: ApiClient,
        plural: str,
        keep: Callable[[Json], T | None],
        *,
        api_path: str = "api/v1",
        fields: str = "",
        on_new: Callable[[T, Json], None] = lambda *_: None,
    ) -> None:
        self._api = api
        self._plural, self._path = plural, f"{api_path}/{plural}"
        self._keep = keep
        self._selector = {"fieldSelector": fields} if fields else {}
        self._on_new = on_new
        self._version = ""
        self._has_listed = False
        self._trouble = f"it is listing {plural}"
        self._is_lost = False
        self._watched_s = 0.0
        self.items: dict[str, T] = {}

    @property
    def trouble(self) -> str:
        """Why `items` may be stale. Empty if they are current. Anything that delays the next watch shows here."""
        is_overdue = time.monotonic() - self._watched_s > _OVERDUE_S
        return self._trouble or f"its view of {self._plural} is stale: no new watch has been answered" * is_overdue

    async def run(self) -> None:
        """Runs for ever.

        A denial is fatal only before the first list: later, it may come from a server that is starting.
        """
        backoff = Backoff(0.1, 5.0, jitter=0.5)
        while True:
            try:
                if not self._version:
                    await self._list()
                await self._watch()
                backoff.reset()
            except _VersionGone:
                self._version, self._trouble = "", f"it is listing {self._plural} again"
            except (httpx.HTTPError, OSError, ValueError, NoCredentials, NotAllowed) as error:
                self._note(error)
            await asyncio.sleep(backoff.next_s())

    def _note(self, error: Exception) -> None:
        cause = " ".join((str(error) or type(error).__name__).split())
        if isinstance(error, NotAllowed | NoCredentials) and not self._has_listed:
            raise OrbitError(str(error)) from None
        if not self._is_lost:
            log.warning("the API server is lost", of=self._plural, cause=cause)
        self._trouble, self._is_lost = f"its view of {self._plural} is stale: {cause!a:.180}", True

    async def _list(self) -> None:
        items: dict[str, T] = {}
        params = {"limit": str(_PAGE), **self._selector}
        while True:
            async with self._api.get(self._path, params, _LIST_TIMEOUT_S) as response:
                page = json.loads(await self._checked(response).aread())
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
        async with self._api.get(self._path, params | self._selector, _SILENCE_S) as response:
            self._checked(response)
            if self._is_lost:
                log.info("the API server is back", of=self._plural)
            self._trouble, self._is_lost, self._watched_s, rest = "", False, time.monotonic(), b""
            # Not `aiter_lines`, which also splits at U+2028, which JSON may contain.
            async for chunk in response.aiter_bytes():
                self._watched_s = time.monotonic()
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    self._take(json.loads(line))

    def _take(self, event: Json) -> None:
        kind, changed = event["type"], event["object"]
        if kind == "ERROR":  # The version is too old, or too new for a restored server. Either way, list again.
            raise _VersionGone
        if kind == "DELETED":
            self.items.pop(_key(changed), None)
        elif kind != "BOOKMARK":
            self._put(self.items, changed)
        self._version = changed["metadata"]["resourceVersion"]

    def _put(self, items: dict[str, T], each: Json) -> None:
        if (kept := self._keep(each)) is None:
            items.pop(_key(each), None)
            return
        if self._has_listed and _key(each) not in self.items:
            self._on_new(kept, each)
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
