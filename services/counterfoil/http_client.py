"""The HTTP API, as the command line uses it. Answers stay plain JSON, so `--json` prints them as they came."""

from typing import Any

import httpx

from counterfoil.errors import SetupError
from counterfoil_events.identity import ACTION_ID, action_id
from counterfoil_events.refusals import Refusal
from counterfoil_events.values import Json

LOOPBACK = ("127.0.0.1", "::1", "localhost")
CONNECT_SECONDS = 5
ANSWER_SECONDS = 30  # beyond the time for which the ledger was asked to wait


class Problem(Exception):
    """The ledger said no, or its answer was lost. `body` has the form of the API's errors."""

    def __init__(self, body: Json) -> None:
        self.body = body

    @classmethod
    def of(cls, code: str, detail: str, remedy: str | None = None) -> "Problem":
        usual = Refusal(code, detail)
        return cls({"status": usual.status, "code": code, "detail": detail, "remedy": remedy or usual.remedy})


class Api:
    def __init__(self, url: str, token: str) -> None:
        try:
            address = httpx.URL(url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https") or not address.host:
            raise SetupError(f'"{url}" is not a URL. Set COUNTERFOIL_URL to one like http://127.0.0.1:8470.')
        self._url = address.copy_with(userinfo=b"")
        self._http = httpx.Client(
            base_url=self._url,
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            verify=address.scheme == "https",  # loading the certificates takes longer than a command
            trust_env=address.host not in LOOPBACK,  # a proxy must not see a local ledger's token
        )

    def get(self, path: str, **query: Any) -> Json:
        return self._send("GET", path, query)

    def post(self, path: str, body: Json | bytes = b"{}", **query: Any) -> Json:
        return self._send("POST", path, query, **{"content" if isinstance(body, bytes) else "json": body})

    def actions(self, **filters: Any) -> Json:
        """Every page, as one."""
        page = self.get("/v1/actions", **filters)
        items, behind = page["items"], page["behind"]
        while page["next"]:
            page = self.get("/v1/actions", **filters, after=page["next"])
            items += page["items"]
            behind |= page["behind"]
        return {"items": items, "next": None, "behind": behind}

    def path_of(self, action: str, principal: str | None) -> str:
        """The path of the action that has this id or key."""
        if principal:
            action = action_id(principal, action)
        return f"/v1/actions/{action if ACTION_ID.fullmatch(action) else self._id_of(action)}"

    def _id_of(self, key: str) -> str:
        found = self.actions(key=key)
        if len(found["items"]) > 1:
            principals = ", ".join(item["principal"] for item in found["items"])
            raise Problem.of("invalid", f'key "{key}" is used by {principals}', "Say whose you mean with --principal.")
        if found["behind"]:
            return self._own_id(key)
        if not found["items"]:
            raise Problem.of(
                "not_found", f'there is no action with key "{key}"', "If it is another's, give --principal."
            )
        return str(found["items"][0]["id"])

    def _own_id(self, key: str) -> str:
        """A list that is behind may lack the action that was meant, so only one's own key can be trusted."""
        own = action_id(self.get("/v1/me")["name"], key)
        try:
            return str(self.get(f"/v1/actions/{own}")["id"])
        except Problem as problem:
            if problem.body["code"] != "not_found":
                raise
        detail = f'the outcomes projector is behind, so key "{key}" cannot be looked up'
        raise Problem.of("layer_behind", detail, "Give the action's id, or say whose key it is with --principal.")

    def _send(self, method: str, path: str, query: Json, **body: Any) -> Json:
        given = {name: value for name, value in query.items() if value is not None}
        timeout = httpx.Timeout(given.get("wait", 0) + ANSWER_SECONDS, connect=CONNECT_SECONDS)
        try:
            response = self._http.request(method, path, params=given, timeout=timeout, **body)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            remedy = "Start it with `counterfoil up`, or check COUNTERFOIL_URL."
            raise SetupError(f"No ledger answers at {self._url} ({error}). Nothing was sent. {remedy}") from None
        except UnicodeEncodeError:
            raise Problem.of("invalid", "an argument is not UTF-8", "Correct it and try again.") from None
        except httpx.HTTPError as error:
            raise self._lost(method, str(error) or type(error).__name__) from None
        try:
            answer = response.json()
        except ValueError:
            answer = None
        if isinstance(answer, dict) and response.is_success:
            return answer
        if isinstance(answer, dict) and answer.keys() >= {"status", "code", "detail", "remedy"}:
            raise Problem(answer)
        if response.is_server_error:
            raise self._lost(method, f"HTTP {response.status_code}")
        raise SetupError(f"{self._url} answered {response.status_code}, not as a ledger does. Check COUNTERFOIL_URL.")

    def _lost(self, method: str, why: str) -> Exception:
        detail = f"no answer came from the ledger at {self._url} ({why})"
        return SetupError(f"{detail}. Try again.") if method == "GET" else Problem.of("unavailable", detail)
