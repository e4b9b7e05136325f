"""Serves endpoints on --http, for Prometheus and Traefik to poll. Both keep their last list when this fails."""

import asyncio
import json
from collections.abc import Callable
from dataclasses import fields

from aiohttp import web

from constellation.core.queries.services import EndpointFilter
from constellation.server.leader_term import LeaderTerm
from orbit_api.primitives.errors import OrbitError, quoted
from orbit_api.wire.service_discovery import FORMATS

_FILTERS = [each.name for each in fields(EndpointFilter)]


def discovery_routes(constellation: str, current_term: Callable[[], LeaderTerm | None]) -> list[web.RouteDef]:
    async def answer(request: web.Request) -> web.Response:
        for name in request.query:
            if name not in _FILTERS or request.query.getall(name)[1:]:
                raise web.HTTPBadRequest(text=f"{quoted(name)}: give each of {', '.join(_FILTERS)} once at most\n")
        if (term := current_term()) is None:
            raise web.HTTPServiceUnavailable(text="standing by\n")
        try:
            found = await term.services.endpoints(EndpointFilter(**request.query))
        except OrbitError as error:
            raise web.HTTPServiceUnavailable(text=f"{error}\n") from None
        written = FORMATS[request.match_info["format"]]
        text = await asyncio.to_thread(lambda: json.dumps(written((constellation, each) for each in found)))
        return web.Response(body=text.encode(), content_type="application/json")

    return [web.get(f"/endpoints/{{format:{'|'.join(FORMATS)}}}", answer)]
