"""Tells people through an incoming webhook of Slack's form. Its URL is a secret, so no message here holds it."""

import logging
import time
from html import escape

import httpx

from counterfoil.errors import SetupError
from counterfoil.http_client import LOOPBACK
from counterfoil.reporting.inert import inert
from counterfoil.subscribing.place import Concern
from counterfoil_events.values import Json
from counterfoil_projections.published import ActionOutcome

logger = logging.getLogger("counterfoil")
MAX_PAUSE_SECONDS = 60
WORDS = {
    "pending": ("Approval needed", "approve"),
    "unknown": ("Outcome still unknown", "evidence"),
    "conflict": ("The target contradicted itself", "evidence"),
}


def describe(outcome: ActionOutcome) -> str:
    target = f" on {outcome.target}" if outcome.target else ""
    return inert(f'{outcome.tool or "a cancel"}{target} for {outcome.principal}, key "{outcome.key}"')


def message(concern: Concern) -> Json:
    """Slack reads mentions and links between angle brackets, and other markup unless it is told not to."""
    heading, command = WORDS[concern.reason]
    text = (
        f"{heading}: {describe(concern.outcome)}\n"
        f"Since {concern.since:%Y-%m-%d %H:%M:%S %Z}. Next: counterfoil {command} {concern.outcome.action}"
    )
    return {"text": escape(text, quote=False), "mrkdwn": False, "unfurl_links": False, "unfurl_media": False}


class Webhook:
    def __init__(self, url: str) -> None:
        try:
            self._url = httpx.URL(url.strip())
        except (httpx.InvalidURL, ValueError):
            self._url = httpx.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise SetupError("The webhook is not an http or https URL. Correct --webhook or COUNTERFOIL_WEBHOOK.")
        self._http = httpx.Client(timeout=10, trust_env=self._url.host not in LOOPBACK)

    def tell(self, concern: Concern) -> None:
        """Returns once the message has been taken."""
        pause = 0.5
        while True:
            try:
                response = self._http.post(self._url, json=message(concern))
            except httpx.HTTPError as error:
                trouble, asked = f"did not answer ({type(error).__name__})", ""
            else:
                if response.is_success:
                    return
                trouble, asked = f"answered {response.status_code}", response.headers.get("retry-after", "")
                if not (response.is_server_error or response.status_code in (408, 429)):
                    raise SetupError(f"The webhook {trouble}. Correct --webhook or COUNTERFOIL_WEBHOOK.")
            pause = min(max(2 * pause, int(asked) if asked.isdecimal() else 0), MAX_PAUSE_SECONDS)
            logger.warning("The webhook %s. Trying again in %g s.", trouble, pause)
            time.sleep(pause)
