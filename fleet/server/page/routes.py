"""Serves the page. `/live` is its changing part, which the page fetches again every few seconds."""

import time
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import jinja2
from aiohttp import web

from fleet.core.plane import Plane
from fleet.server.page.views import SHOWN, fleet_view, question_in
from fleet.server.turns import Turns
from orbit_api.errors import InvalidInput

_HERE = Path(__file__).parent
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_HERE),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def page_routes(plane: Plane, turns: Turns) -> list[web.AbstractRouteDef]:
    def render(template: str, request: web.Request, status: int = 200, **values: Any) -> web.Response:
        def link_to(page: int) -> str:
            return "?" + urlencode({**request.query, "page": page})

        values |= fleet_view(plane, request.query, time.monotonic())
        text = _TEMPLATES.get_template(template).render(values, query=request.query, shown=SHOWN, link_to=link_to)
        return web.Response(text=text, content_type="text/html", status=status)

    async def whole(request: web.Request) -> web.Response:
        try:
            question = question_in(request.query)
            answer = await turns.run(plane.hint_in_steps(question, time.monotonic())) if question else None
        except InvalidInput as error:
            return render("page.html", request, 400, answer=None, error=str(error))
        return render("page.html", request, answer=answer, error="")

    async def live(request: web.Request) -> web.Response:
        return render("live.html", request)

    return [web.get("/", whole), web.get("/live", live), web.static("/static", _HERE / "static")]
