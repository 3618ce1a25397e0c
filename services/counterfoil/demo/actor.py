"""One actor's use of the HTTP API."""

from dataclasses import dataclass
from typing import Any

import httpx

from counterfoil.demo.operation import PATIENCE_SECONDS
from counterfoil.demo.process import until
from counterfoil_events.values import Json
from counterfoil_events.views import ActionView


class Refused(Exception):
    def __init__(self, problem: Json) -> None:
        super().__init__(f"{problem['code']}: {problem['detail']}")
        self.problem, self.code = problem, str(problem["code"])


@dataclass
class Actor:
    http: httpx.Client
    name: str
    token: str

    def get(self, path: str, **query: Any) -> Json:
        return self.request("GET", path, params=query)

    def post(self, path: str, body: Json | None = None, **query: Any) -> Json:
        return self.request("POST", path, json=body or {}, params=query)

    def request(self, method: str, path: str, headers: Json | None = None, **options: Any) -> Json:
        headers = {"authorization": f"Bearer {self.token}", "content-type": "application/json"} | (headers or {})
        response = self.http.request(method, path, headers=headers, **options)
        answer: Json = response.json()
        if not response.is_success:
            raise Refused(answer)
        return answer

    def propose(self, proposal: Json, wait: float = PATIENCE_SECONDS) -> ActionView:
        return ActionView(**self.post("/v1/actions", proposal, wait=wait))

    def do(self, verb: str, action: str, wait: float = PATIENCE_SECONDS, **body: Any) -> ActionView:
        """Approve, reject, cancel, reconcile, release or undo."""
        return ActionView(**self.post(f"/v1/actions/{action}/{verb}", body, wait=wait))

    def approve(self, action: ActionView, wait: float = PATIENCE_SECONDS) -> ActionView:
        return self.do("approve", action.id, wait, digest=action.digest)

    def look(self, action: str) -> ActionView:
        return ActionView(**self.get(f"/v1/actions/{action}"))

    def follow(self, action: str, to: str = "end") -> ActionView:
        """Waits for the action's `end`, or only until it is at `rest`."""
        return ActionView(**self.get(f"/v1/actions/{action}", wait=PATIENCE_SECONDS, until=to))

    def evidence(self, action: str) -> Json:
        """Waits until no layer is behind."""

        def whole() -> Json | None:
            evidence = self.get(f"/v1/actions/{action}/evidence")
            return None if evidence["behind"] else evidence

        return until(whole, "the projectors to catch up")
