"""The console's routes. Its pages call the API's functions, and its forms go to the API's own endpoints."""

from collections.abc import Awaitable, Callable
from functools import partial
from importlib.resources import files
from typing import Any

from jinja2 import ChoiceLoader, PackageLoader
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.routing import BaseRoute, Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from counterfoil.console import pages, words
from counterfoil.console.sessions import Sessions, must_be_our_own
from counterfoil.gateway import links
from counterfoil.gateway.gateway import Gateway
from counterfoil.gateway.http import Endpoint
from counterfoil.gateway.operations import OPERATIONS, problem
from counterfoil.keys import sign
from counterfoil.reporting.page import TEMPLATES as REPORTING
from counterfoil_events import strict_json
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Model

TEMPLATES = REPORTING.overlay(
    loader=ChoiceLoader([PackageLoader("counterfoil.console"), PackageLoader("counterfoil.reporting")])
)
HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cache-control": "no-store",
    "referrer-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "cross-origin-opener-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
}
FILES = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}
# None of these gives out a token or a link, so a cookie cannot be exchanged for something that outlives it.
FORMS = {
    *(f"actions.{name}" for name in ("propose", "approve", "reject", "cancel", "reconcile", "release", "undo")),
    *(f"authority.{name}" for name in ("grant", "delegate", "revoke", "withdraw_token")),
    "runs.undo",
    "proving.export",
}
MAX_SIGN_IN_BYTES = 4096
Handler = Callable[[Request], Awaitable[ASGIApp]]


class SignIn(Model):
    token: str = ""
    code: str | None = None


def routes(gateway: Gateway) -> list[BaseRoute]:
    console = Console(gateway)
    table: list[tuple[str, str, Handler]] = [
        ("GET", "/", partial(console.page, None)),
        ("GET", "/console/enter", console.enter),
        ("POST", "/console/sign-in", console.sign_in),
        ("POST", "/console/sign-out", console.sign_out),
        *(("GET", f"/console/{name}", partial(_file, name)) for name in FILES),
        *(("GET", f"/console/{path}", partial(console.page, page)) for path, page in pages.PAGES.items()),
    ]
    for each in OPERATIONS:
        if each.name in FORMS:
            table.append(
                (each.method, f"/console{each.path}", partial(console.form, Endpoint(gateway, {each.method: each})))
            )
    return [Route(path, Guarded(handler), methods=[method]) for method, path, handler in table]


class Guarded:
    """Every answer gets the console's headers, and only its own pages may change anything."""

    def __init__(self, handler: Handler) -> None:
        self._handler = handler

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(HEADERS)
            await send(message)

        request = Request(scope, receive)
        try:
            if request.method == "POST":
                must_be_our_own(request)
            answer = await self._handler(request)
        except Exception as error:
            refused = problem(error)
            answer = JSONResponse(refused.model_dump(mode="json"), refused.status)
        await answer(scope, receive, with_headers)


class Console:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway, self._sessions = gateway, Sessions(gateway)

    async def page(self, page: pages.Page | None, request: Request) -> Response:
        gateway, me = self._gateway, None
        try:
            caller = self._sessions.caller(request)
            visit = pages.Visit(gateway, caller, await gateway.actor(caller), request)
            me = visit.me
            if page is None:
                return RedirectResponse("/console/inbox" if me["approves"] else "/console/queue", 303)
            # Taken before the page is read, so that a change in between is fetched next time.
            standing = repr((caller, gateway.authority.revision, await gateway.layers.ends()))
            pulse = sign(gateway.keeper.keys.services, b"console pulse " + standing.encode()).decode()[:24]
            if request.headers.get("console-pulse") == pulse:
                return Response(status_code=204)
            shown = await page(visit)
            return _render(page.__name__, me=me, pulse="" if shown.get("behind") else pulse, **shown)
        except Exception as error:
            refused = problem(error)
            if refused.status == 401:
                return _render("sign_in", 401 if page else 200, ended=self._sessions.had_one(request), link=False)
            return _render("problem", refused.status, me=me, problem=refused)

    async def enter(self, _: Request) -> Response:
        return _render("sign_in", ended=False, link=True)

    async def sign_in(self, request: Request) -> Response:
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > MAX_SIGN_IN_BYTES:
                raise Refusal("too_large", "this is too long to be a token")
        given = strict_json.validate(SignIn, strict_json.loads(body))
        caller = links.redeem(given.code) if given.code else await self._gateway.authenticate(given.token.strip())
        await self._gateway.actor(caller)
        self._sessions.begin(caller, request, response := JSONResponse({}))
        return response

    async def sign_out(self, _: Request) -> Response:
        self._sessions.end(response := JSONResponse({}))
        return response

    async def form(self, endpoint: ASGIApp, request: Request) -> ASGIApp:
        """The endpoint is handed the token that the cookie stands for, and checks it as it does any other."""
        token = self._gateway.keeper.keys.token(*self._sessions.caller(request))
        request.scope["headers"] = [(b"authorization", f"Bearer {token}".encode())]
        return endpoint


async def _file(name: str, _: Request) -> Response:
    return Response(files("counterfoil.console").joinpath("static", name).read_bytes(), media_type=FILES[name])


def _render(name: str, status: int = 200, /, **shown: Any) -> Response:
    template = TEMPLATES.get_template(f"{name}.html")
    return HTMLResponse(template.render({"me": None, "pulse": "", "behind": False, "page": name} | shown), status)


TEMPLATES.globals["words"] = words
