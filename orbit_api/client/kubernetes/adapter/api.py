"""Blocking calls to one API server, which raise Orbit's own errors."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from http import HTTPStatus
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2 as httpx
from anyio.from_thread import start_blocking_portal

from orbit_api.client.kubernetes.connection.api_server import ApiClient, Request
from orbit_api.client.kubernetes.connection.kubeconfig import Access
from orbit_api.client.kubernetes.formats.object_sets import Json
from orbit_api.model.proposals import Cause, Refused, refused
from orbit_api.primitives.errors import Denied, Unreachable

MANAGER = "orbit"
FILE_MANAGER = "orbit-file"  # The field manager for a file's content when Orbit writes it other than by apply.
_PAGE = 500
_JSON = "application/json"
_APPLY = "application/apply-patch+yaml"
_MERGE = "application/merge-patch+json"
STRATEGIC = "application/strategic-merge-patch+json"

_FIXED = re.compile(r"is immutable|^Forbidden: (pod updates may not change|updates to statefulset spec)")
_NO_VERDICTS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS, 499)  # The last is a proxy's own timeout.


class Resource(NamedTuple):
    """A kind of object, as the API server's paths name it."""

    api_version: str
    kind: str
    plural: str
    is_namespaced: bool = True

    def path(self, namespace: str = "", name: str = "") -> str:
        within = ["namespaces", namespace] * bool(namespace and self.is_namespaced)
        steps = (*self.api_version.split("/"), *within, self.plural, *[name] * bool(name))
        return _path("apis" if "/" in self.api_version else "api", *steps)

    def path_of(self, each: Json) -> str:
        return self.path(each["metadata"].get("namespace", ""), each["metadata"]["name"])


CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
EVENTS = Resource("v1", "Event", "events")
LIMIT_RANGES = Resource("v1", "LimitRange", "limitranges")
NAMESPACES = Resource("v1", "Namespace", "namespaces", is_namespaced=False)
PODS = Resource("v1", "Pod", "pods")
SERVICES = Resource("v1", "Service", "services")
SECRETS = Resource("v1", "Secret", "secrets")
SERVICE_ACCOUNTS = Resource("v1", "ServiceAccount", "serviceaccounts")
JOBS = Resource("batch/v1", "Job", "jobs")
WORKLOADS = (
    JOBS,
    *(
        Resource("apps/v1", kind, f"{kind.lower()}s")
        for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")
    ),
    Resource("batch/v1", "CronJob", "cronjobs"),
    PODS,
)


class Forbidden(Refused):
    """The user's roles do not allow the request."""


class Outdated(Refused):
    """The object has changed since it was read, or its name is taken."""


class Immutable(Refused):
    """The request changes fields that are immutable once an object exists. The message lists those fields."""


class Api:
    """A request that the server turns down raises Refused, and one that gets no answer raises Unreachable."""

    def __init__(self, access: Access, timeout_s: float) -> None:
        self.context, self.namespace = access.context, access.namespace
        self._timeout_s = timeout_s
        self._client = ApiClient(access)
        self._stack = ExitStack()
        self._portal = self._stack.enter_context(start_blocking_portal())
        self._stack.callback(self._portal.call, self._client.aclose)
        self._resources = {(each.api_version, each.kind): each for each in (*WORKLOADS, CONFIG_MAPS, NAMESPACES)}

    def get(self, path: str, timeout_s: float | None = None) -> Json | None:
        return self._unless_missing(Request("GET", path, {}), timeout_s)

    def list(self, resource: Resource, namespace: str, labels: str = "", fields: str = "") -> Iterator[Json]:
        """Yields the objects, each with its kind and apiVersion.

        Yields nothing if the server no longer has the kind.
        """
        params = {"limit": str(_PAGE), "labelSelector": labels, "fieldSelector": fields}
        while page := self._unless_missing(Request("GET", resource.path(namespace), params)):
            yield from (
                each | {"kind": resource.kind, "apiVersion": resource.api_version} for each in page["items"] or ()
            )
            if not page["metadata"].get("continue"):
                return
            params["continue"] = page["metadata"]["continue"]

    def apply(self, resource: Resource, each: Json, manager: str = MANAGER, *, dry_run: bool = False) -> Json:
        """Server-side apply. As in a deployment pipeline, the file overrides fields that others have set."""
        params = {"fieldManager": manager, "force": "true"} | ({"dryRun": "All"} if dry_run else {})
        return self._json(Request("PATCH", resource.path_of(each), params, _encoded(each), _APPLY))

    def create(self, resource: Resource, each: Json, *, dry_run: bool = False) -> Json:
        """Creates an object. Unlike `apply`, this is refused if the name is taken."""
        params = {"fieldManager": FILE_MANAGER} | ({"dryRun": "All"} if dry_run else {})
        return self._json(Request("POST", resource.path(each["metadata"]["namespace"]), params, _encoded(each), _JSON))

    def patch(self, resource: Resource, each: Json, changes: Json, manager: str = MANAGER, form: str = _MERGE) -> Json:
        return self._json(Request("PATCH", resource.path_of(each), {"fieldManager": manager}, _encoded(changes), form))

    def patch_unchanged(self, resource: Resource, each: Json, changes: Json) -> Json:
        """Raises Outdated if the object has changed since it was read."""
        metadata = changes.get("metadata", {}) | {"resourceVersion": each["metadata"]["resourceVersion"]}
        return self.patch(resource, each, changes | {"metadata": metadata})

    def list_now(self, resource: Resource, namespace: str, labels: str) -> tuple[Sequence[Json], str]:
        """Lists objects, and also returns the resourceVersion to pass to `changes_since`."""
        page = self._json(Request("GET", resource.path(namespace), {"labelSelector": labels}))
        return page["items"] or (), page["metadata"]["resourceVersion"]

    def changes_since(self, resource: Resource, namespace: str, labels: str, version: str) -> Sequence[Json] | None:
        """The watch events from `version` until a second from now, or None if the server no longer has them all."""
        watch = {"labelSelector": labels, "watch": "true", "resourceVersion": version, "timeoutSeconds": "1"}
        try:
            events = list(map(json.loads, self._body(Request("GET", resource.path(namespace), watch)).splitlines()))
        except (Refused, ValueError):
            return None
        return None if any(each["type"] == "ERROR" for each in events) else events

    def try_in_place(self, resource: Resource, each: Json) -> Json:
        """A dry run of replacing the whole object. Returns the result with the server's defaults."""
        return self._json(Request("PUT", resource.path_of(each), {"dryRun": "All"}, _encoded(each), _JSON))

    def delete(self, resource: Resource, each: Json, *, if_unchanged: bool = False) -> None:
        """Deletes the object by its uid, so never a newer object with the same name."""
        same = {key: each["metadata"][key] for key in ("uid", *["resourceVersion"] * if_unchanged)}
        options = {"propagationPolicy": "Background", "preconditions": same}
        self._unless_missing(Request("DELETE", resource.path_of(each), {}, _encoded(options), _JSON))

    def resource_of(self, api_version: str, kind: str) -> Resource | None:
        if (api_version, kind) not in self._resources:
            listing = self.get(_path("apis" if "/" in api_version else "api", *api_version.split("/"))) or {}
            for each in (each for each in listing.get("resources", ()) if "/" not in each["name"]):
                found = Resource(api_version, each["kind"], each["name"], each["namespaced"])
                self._resources[api_version, each["kind"]] = found
        return self._resources.get((api_version, kind))

    def read(self, request: Request, take: Callable[[bytes], bool], timeout_s: float | None = None) -> None:
        """Passes each piece of the response to `take`, for as long as `take` returns True."""

        async def stream() -> None:
            async with self._client.send(request, timeout_s or self._timeout_s) as response:
                if not response.is_success:
                    self._raise_for(response.status_code, await response.aread())
                async for data in response.aiter_bytes():
                    if not take(data):
                        break

        try:
            self._portal.call(stream)
        except (httpx.HTTPError, OSError) as error:
            raise Unreachable(f"context {self.context}", str(error) or "no reply in time") from None

    def close(self) -> None:
        self._stack.close()

    def _body(self, request: Request, timeout_s: float | None = None) -> bytearray:
        body = bytearray()
        self.read(request, lambda data: body.extend(data) is None, timeout_s)  # type: ignore[func-returns-value]
        return body

    def _json(self, request: Request, timeout_s: float | None = None) -> Json:
        body = self._body(request, timeout_s)
        try:
            return dict(json.loads(body))
        except (ValueError, TypeError):
            raise Unreachable(f"context {self.context}", "what it sent is not from an API server") from None

    def _unless_missing(self, request: Request, timeout_s: float | None = None) -> Json | None:
        try:
            return self._json(request, timeout_s)
        except Refused as error:
            if error.refusal.cause is not Cause.NOT_FOUND:
                raise
        return None

    def _raise_for(self, code: int, body: bytes) -> None:
        try:
            said = json.loads(body)
            message, causes = str(said["message"])[:1000], (said.get("details") or {}).get("causes") or ()
            fixed = [each.get("field", "") for each in causes if _FIXED.search(each.get("message", ""))]
        except (ValueError, KeyError, TypeError, AttributeError):
            message, fixed = f"HTTP status {code}", []
        if fixed and code == HTTPStatus.UNPROCESSABLE_ENTITY:
            raise Immutable(refused(Cause.CONFLICT, " and ".join(dict.fromkeys(fixed))).refusal)
        if code == HTTPStatus.UNAUTHORIZED:
            raise Denied(f"the credentials of context {self.context} were not accepted")
        # An object that does not fit its schema is answered with 500.
        is_judged = code < HTTPStatus.INTERNAL_SERVER_ERROR or message.startswith("failed to create typed")
        if not is_judged or code in _NO_VERDICTS:
            raise Unreachable(f"context {self.context}", message)
        if code == HTTPStatus.FORBIDDEN and "exceeded quota" in message:
            raise refused(Cause.OVER_QUOTA, message)
        error = refused(Cause.NOT_FOUND if code == HTTPStatus.NOT_FOUND else Cause.CONFLICT, message)
        raise {HTTPStatus.FORBIDDEN: Forbidden, HTTPStatus.CONFLICT: Outdated}.get(code, Refused)(error.refusal)  # type: ignore[call-overload]


def _path(*steps: str) -> str:
    """Joins a URL path, escaping each step so that it stays a single segment whatever it contains."""
    return "/".join(quote(step, safe="") if step.strip(".") else step.replace(".", "%2E") for step in steps)


def _encoded(value: Any) -> bytes:
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")
