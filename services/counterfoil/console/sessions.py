"""The console's cookie, and the check that a request came from one of its own pages."""

from base64 import urlsafe_b64decode, urlsafe_b64encode

from starlette.requests import Request
from starlette.responses import Response

from counterfoil.gateway.gateway import Gateway
from counterfoil.keys import same, sign
from counterfoil_events.commands import Caller
from counterfoil_events.refusals import Refusal

SECONDS = 12 * 3600


class Sessions:
    """The cookie names an actor and a token's serial, so it ends with that token, and every gateway can read it."""

    def __init__(self, gateway: Gateway) -> None:
        self._clock = gateway.keeper.clock
        self._key = sign(gateway.keeper.keys.services, b"console sessions")
        self._name = f"counterfoil-{sign(self._key, b'name')[:8].decode()}"  # ledgers on one host share cookies

    def begin(self, caller: Caller, request: Request, response: Response) -> None:
        ends = int(self._clock.now().timestamp()) + SECONDS
        said = f"{urlsafe_b64encode(caller.name.encode()).decode().rstrip('=')}.{caller.token_serial}.{ends}"
        secure = request.headers.get("origin", "").startswith("https:")
        value = f"{said}.{sign(self._key, said.encode()).decode()}"
        response.set_cookie(self._name, value, SECONDS, secure=secure, httponly=True, samesite="lax")

    def end(self, response: Response) -> None:
        response.delete_cookie(self._name, httponly=True)

    def caller(self, request: Request) -> Caller:
        said, _, signature = request.cookies.get(self._name, "").rpartition(".")
        if same(signature.encode(), sign(self._key, said.encode())):
            name, serial, ends = said.split(".")
            if self._clock.now().timestamp() < int(ends):
                return Caller(urlsafe_b64decode(name + "==").decode(), int(serial))
        raise Refusal("unauthenticated", "you are not signed in")

    def had_one(self, request: Request) -> bool:
        return self._name in request.cookies


def must_be_our_own(request: Request) -> None:
    """SameSite alone would trust every other port and subdomain. Over plain HTTP a browser sends only Origin."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        ours = site == "same-origin"
    else:
        ours = headers.get("origin", "").partition("://")[2] == headers.get("host")
    if not ours:
        raise Refusal("forbidden", "this request did not come from one of the console's own pages")
