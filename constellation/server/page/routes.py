"""Serves the pages. With `live` in the query, a page returns only the part that changes."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from constellation.server.leader_term import LeaderTerm
from constellation.server.page.views import mission_view, overview
from orbit_api.net.pages.parts import Query
from orbit_api.net.pages.rendering import STATIC, Templates
from orbit_api.primitives import limits
from orbit_api.primitives.errors import InvalidInput, NotLeader, OrbitError, Overloaded

View = Callable[[LeaderTerm, Query], Awaitable[dict[str, Any]]]
_TEMPLATES = Templates(Path(__file__).parent)


class _Pages:
    """Renders one page at a time, which bounds the time that readers can take from the scheduler."""

    def __init__(self, name: str, current_term: Callable[[], LeaderTerm | None]) -> None:
        self._name = name
        self._current_term = current_term
        self._turn = asyncio.Lock()
        self._waiting = 0

    async def answer(self, template: str, view: View, request: web.Request) -> web.Response:
        query, status = Query(request.query.items()), 200
        only_live = bool(query.pop("live", ""))
        try:
            query.check()
            values = await self._read(view, query) | {"error": ""}
        except NotLeader:
            values, status = {"error": "This process is standing by. The one that leads has the page."}, 503
        except OrbitError as error:
            values, status = {"error": str(error)}, (200 if only_live else 400) if type(error) is InvalidInput else 503
        text = _TEMPLATES.render(template, only_live=only_live, constellation=self._name, query=query, **values)
        return web.Response(text=text, content_type="text/html", status=status)

    async def _read(self, view: View, query: Query) -> dict[str, Any]:
        if self._waiting >= limits.PAGES_AT_ONCE:
            raise Overloaded(f"{limits.PAGES_AT_ONCE} pages are being made, which is the limit; try again")
        self._waiting += 1
        try:
            async with self._turn:
                if (term := self._current_term()) is None:
                    raise NotLeader("")
                term.cluster.advance(term.runtime.now_s())
                values = await view(term, query)
        finally:
            self._waiting -= 1
        await term.runtime.durable()
        return values


def page_routes(name: str, current_term: Callable[[], LeaderTerm | None]) -> list[web.AbstractRouteDef]:
    pages = _Pages(name, current_term)
    return [
        web.get("/", partial(pages.answer, "overview.html", overview)),
        web.get("/mission", partial(pages.answer, "mission.html", mission_view)),
        web.static("/static", STATIC),
    ]
