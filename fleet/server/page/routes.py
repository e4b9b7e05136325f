"""Serves the pages. With `live` in the query, a page returns only the part that changes."""

import time
from pathlib import Path
from typing import Any

from aiohttp import web

from fleet.core.plane import Plane
from fleet.server.page.views import constellation_view, fleet_view, question_in
from fleet.server.turns import Turns
from orbit_api.net.pages.parts import Query
from orbit_api.net.pages.rendering import STATIC, Templates
from orbit_api.primitives.errors import InvalidInput

_TEMPLATES = Templates(Path(__file__).parent)


def page_routes(plane: Plane, turns: Turns) -> list[web.AbstractRouteDef]:
    async def fleet(request: web.Request) -> web.Response:
        query = Query(request.query.items())
        only_live, answer, error = bool(query.pop("live", "")) or request.path == "/live", None, ""
        try:
            if not only_live and (question := question_in(query)):
                answer = await turns.run(plane.hint_in_steps(question, time.monotonic()))
        except InvalidInput as fault:
            error = str(fault)
        view = fleet_view(plane, query, time.monotonic())
        status = 400 if not only_live and (error or view["search_error"]) else 200
        return _page("fleet.html", status, only_live=only_live, query=query, answer=answer, error=error, **view)

    async def constellation(request: web.Request) -> web.Response:
        view, only_live = (
            constellation_view(plane, request.query.get("name", ""), time.monotonic()),
            "live" in request.query,
        )
        return _page("constellation.html", 200 if view["member"] or only_live else 404, only_live=only_live, **view)

    pages = {"/": fleet, "/live": fleet, "/constellation": constellation}
    return [*(web.get(path, handler) for path, handler in pages.items()), web.static("/static", STATIC)]


def _page(template: str, status: int, **values: Any) -> web.Response:
    return web.Response(text=_TEMPLATES.render(template, **values), content_type="text/html", status=status)
