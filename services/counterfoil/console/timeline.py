"""An action's events as sentences, each under the layer that it belongs to."""

import json
from collections import defaultdict
from datetime import datetime

from counterfoil_events.values import Json

REQUEST, CONFIRMATION, RECONCILIATION = "request", "confirmation", "reconciliation"
EVENTS = {
    "proposed": (REQUEST, "Proposed by {proposer}"),
    "held": (REQUEST, "Held for a person"),
    "approved": (REQUEST, "Approved by {approver}"),
    "rejected": (REQUEST, "Rejected by {by}"),
    "refused": (REQUEST, "Refused: {code}"),
    "expired": (REQUEST, "Expired"),
    "withdrawn": (REQUEST, "Withdrawn by {by}"),
    "forestalled": (REQUEST, "Cancelled by {by} before it was proposed"),
    "claimed": (REQUEST, "Claimed under the role {role}"),
    "kept-alive": (REQUEST, "Its caller says that the call goes on"),
    "cancel-requested": (CONFIRMATION, "{by} asked it to stop"),
    "stop-answered": (CONFIRMATION, "The request to stop was {acknowledged}"),
    "cancel-confirmed": (CONFIRMATION, "The call returned after the cancel"),
    "cancel-unknown": (CONFIRMATION, "The cancel could not be confirmed"),
    "doubted": (RECONCILIATION, "In doubt, because the log came back shorter"),
    "unknown": (RECONCILIATION, "The wait ended with no verdict"),
    "call-ended": (RECONCILIATION, "The call ended: {outcome}"),
    "reconciled": (RECONCILIATION, "{asker} asked the target: {answer}{early}"),
    "settled": (RECONCILIATION, "Executed, by the target's answer to the {source}"),
    "released": (RECONCILIATION, "Not executed, as the {source} showed"),
    "conflicted": (RECONCILIATION, "The target contradicted itself"),
    "closed-unknown": (RECONCILIATION, "Closed by {by}, still unknown"),
    "undo-progressed": (RECONCILIATION, "Undo: {revoke_window}"),
}


def timeline(records: list[str]) -> list[Json]:
    events = [json.loads(record) for record in records]
    began, rows = datetime.fromisoformat(events[0]["time"]), []
    for event in events:
        data, kind = event["data"], event["type"].removeprefix("action.")
        layer, title = EVENTS.get(kind, (REQUEST, kind))
        said = data | {
            "approver": data.get("approver", "the policy"),
            "asker": data.get("question", {}).get("asked_by", "The ledger"),
            "early": ", too early to be final" if data.get("early") else "",
            "acknowledged": "acknowledged" if data.get("acknowledged") else "not acknowledged",
        }
        rows.append(
            {
                "layer": layer,
                "title": title.format_map(defaultdict(str, said)),
                "detail": data.get("note") or data.get("detail") or data.get("reason"),
                "attempt": data.get("attempt", 1),
                "time": event["time"],
                "after": _span((datetime.fromisoformat(event["time"]) - began).total_seconds()),
            }
        )
    return rows


def _span(seconds: float) -> str:
    for unit, size in ("d", 86400), ("h", 3600), ("min", 60), ("s", 1):
        if abs(seconds) >= size:
            return f"{seconds / size:+.1f} {unit}"
    return f"{seconds * 1000:+.0f} ms"
