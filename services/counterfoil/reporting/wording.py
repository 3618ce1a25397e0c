"""What a report says, whichever form it takes. Only the target's word makes a call executed or not."""

from collections import Counter
from typing import NamedTuple

from rich.text import Text

from counterfoil.reporting.layout import moment, phrase, text
from counterfoil.reporting.show_actions import outcome
from counterfoil_events.values import Json

COVERAGE = {
    "complete": "The evidence has no gap.",
    "partial": "The evidence has these gaps, and no other.",
    "unknown": "More may be missing than these gaps name.",
}
SECTIONS = {
    "in_flight": "Calls in flight at the revocation: {}. Revoking does not stop them.",
    "unknown": "Calls that had ended with an unknown outcome: {}.",
    "others": "Other calls that were open or unknown when this was asked: {}.",
}
GAP_HEADINGS = ("gap", "key", "principal", "because")
OPEN_HEADINGS = ("key", "id", "outcome")


class Wording(NamedTuple):
    change: str
    about: list[tuple[str, Text]]
    answer: str
    still_open: list[tuple[Text, ...]]
    sections: list[tuple[str, list[Json]]]


def wording(report: Json) -> Wording:
    actor, role = report["actor"], report["role"]
    lost = f"{actor} lost the role {role}" if role else f"{report['delegate']} lost the right to act for {actor}"
    about = {
        "revoked": phrase(moment(report["revoked_at"]), report["revoked_by"] and f"by {report['revoked_by']}"),
        "as of": text(moment(report["as_of"])),
        "ledger": text(report["ledger"]),
        "other revocations": phrase(*(f"revision {other}" for other in report["other_revocations"])),
    }
    actions = {call["id"]: call["action"] for name in SECTIONS for call in report[name]}
    return Wording(
        f"{lost} (revision {report['revision']}).",
        [(label, value) for label, value in about.items() if value],
        _answer(report),
        [(text(actions[each]["key"]), text(each), outcome(actions[each])) for each in report["still_open"]],
        [(heading.format(len(report[name])), report[name]) for name, heading in SECTIONS.items() if report[name]],
    )


def gap_rows(coverage: Json) -> list[list[Text]]:
    return [[text(gap[name]) for name in ("kind", "key", "principal", "detail")] for gap in coverage["gaps"]]


def _answer(report: Json) -> str:
    counts = Counter(_standing(call["action"]) for call in report["in_flight"])
    tally = ", ".join(f"{count} {standing}" for standing, count in counts.items())
    if any(gap["kind"] in ("log-shortened", "list-incomplete") for gap in report["coverage"]["gaps"]):
        return f"The record may lack calls that were in flight. It shows {tally or 'none'}."
    earlier = f" Already unknown by then: {len(report['unknown'])}." if report["unknown"] else ""
    return (
        f"Of the calls then in flight: {tally}." if counts else "No call was in flight at the revocation."
    ) + earlier


def _standing(action: Json) -> str:
    if action["conflict"]:
        return "in conflict"
    if action["outcome"] == "unknown":
        return "still in flight" if action["in_flight"] else "with an unknown outcome"
    return "executed" if action["outcome"] == "executed" else "not executed"
