"""What each page shows. Its template has the function's name, and takes the API's JSON."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from starlette.requests import Request

from counterfoil.clock import within
from counterfoil.console.timeline import timeline
from counterfoil.gateway import actions, authority, previewing, proving, queries, reviewing, runs
from counterfoil.gateway.gateway import Call, Gateway
from counterfoil.gateway.previewing import as_action
from counterfoil.gateway.reading import checked_id, parse_query
from counterfoil_events.authority import Actor
from counterfoil_events.commands import Caller
from counterfoil_events.policy import ADMIN, AUDITOR, SUBSCRIBER
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access
from counterfoil_events.rules.administering import order_of
from counterfoil_events.values import ActorKind, Json, Label, Model, Outcome, Status
from counterfoil_events.views import ActionView
from counterfoil_projections.listing import Search

CARDS, ROWS = 20, 50
NOTARY_SECONDS = 2


@dataclass
class Visit:
    gateway: Gateway
    caller: Caller
    actor: Actor
    request: Request

    @property
    def me(self) -> Json:
        grants, declared = self.actor.grants, self.gateway.authority.policy.roles
        roles = [declared[name] for name in grants if name in declared]
        return {
            "name": self.actor.name,
            "admin": ADMIN in grants,
            "oversees": ADMIN in grants or AUDITOR in grants,
            "approves": self.actor.kind is ActorKind.PERSON and any(role.approves for role in roles),
            "undoes": {tool for role in roles for tool in role.undoes},
        }

    def call(self, query: Any = None, action: str = "") -> Call[Any, Any]:
        return Call(self.caller, None, query, action)

    def query(self, model: type[BaseModel]) -> Any:
        return parse_query(model, self.request.scope["query_string"])

    def decides(self, view: ActionView) -> bool:
        role = access.approving_role(self.gateway.authority, self.actor, as_action(view))
        return view.status is Status.PENDING and bool(role) and self.actor.name != view.proposer


class Actors(Model):
    name: Label | None = None
    after: Label | None = None


async def inbox(visit: Visit) -> Json:
    waiting = visit.query(Search).model_copy(update={"status": Status.PENDING, "limit": CARDS})
    page = await actions.search(visit.gateway, visit.call(waiting))
    others = [_json(each) for each in page.items if not visit.decides(each)]
    return {"cards": await _cards(visit, page.items), "others": others, "next": page.next, "behind": page.behind}


async def _cards(visit: Visit, views: list[ActionView]) -> list[Json]:
    """A card that the page already shows is only named, so that an open page does not keep asking the target."""
    shown = visit.request.headers.get("console-shown", "").split()

    async def card(view: ActionView) -> Json | None:
        if view.digest in shown:
            return {"kept": view.digest}
        try:
            preview = await previewing.preview(visit.gateway, visit.call(action=view.id))
        except Refusal as refusal:
            if refusal.code != "already_decided":
                raise
            return None
        return _json(preview) | {"kept": None, "cannot_correct": _why_not_correct(visit, view)}

    return [each for each in await asyncio.gather(*map(card, filter(visit.decides, views))) if each]


def _why_not_correct(visit: Visit, view: ActionView) -> str | None:
    if view.original:
        return "a compensation is made from the action that it undoes"
    try:
        access.delegation(visit.gateway.authority, view.principal, visit.actor.name)
    except Refusal as refusal:
        return f"a correction is a new proposal, and {refusal.detail}"
    return None


async def action(visit: Visit) -> Json:
    gateway, call = visit.gateway, visit.call(action=checked_id(visit.request.path_params["id"]))
    evidence = await actions.evidence(gateway, call)
    cards, events = await asyncio.gather(_cards(visit, [evidence.action]), _events(gateway, call))
    return {
        "evidence": _json(evidence),
        "cards": cards,
        "events": events,
        "handles": access.may_handle(gateway.authority, visit.actor, as_action(evidence.action)),
        "behind": bool(evidence.behind) or not events,
    }


async def _events(gateway: Gateway, call: Call[Any, Any]) -> list[Json]:
    """None at all while the notary is behind."""
    try:
        export = await within(proving.export(gateway, call), NOTARY_SECONDS)
    except (TimeoutError, Refusal) as error:
        if isinstance(error, Refusal) and error.code != "layer_behind":
            raise
        return []
    return timeline([event.record for event in export.events])


async def queue(visit: Visit) -> Json:
    """From the partitions' owners, so a projector that lags cannot hide a call."""
    coverage = await reviewing.coverage(visit.gateway, visit.call(scope := visit.query(reviewing.Scope)))
    gaps = defaultdict(list)
    for gap in coverage.gaps:
        gaps[gap.action].append(gap.detail)
    warnings = gaps.pop(None, [])
    answers = await asyncio.gather(*(visit.gateway.inspect(visit.caller, each) for each in gaps if each))
    views = [each.view for each in answers]
    views = [v for v in views if v.conflict or v.in_flight or (v.outcome is Outcome.UNKNOWN and not v.disposition)]
    views.sort(key=lambda view: (not view.conflict, view.proposed_at))
    return {
        "items": [_json(view) | {"gaps": gaps[view.id]} for view in views[:ROWS]],
        "total": len(views),
        "scope": scope,
        "warnings": warnings,
        "behind": any(gap.kind == "layer-behind" for gap in coverage.gaps),
    }


async def search(visit: Visit) -> Json:
    asked = visit.query(Search).model_copy(update={"limit": ROWS})
    page = await actions.search(visit.gateway, visit.call(asked))
    given = asked.model_dump(mode="json", exclude_none=True, exclude={"limit", "after"})
    return _json(page) | {"asked": given, "choices": {"status": list(Status), "outcome": list(Outcome)}}


async def run(visit: Visit) -> Json:
    return {"run": _json(await runs.get(visit.gateway, visit.call(visit.query(queries.Run))))}


async def actors(visit: Visit) -> Json:
    everyone, asked = (await authority.actors(visit.gateway, visit.call())).items, visit.query(Actors)
    found = [each for each in everyone if (asked.name or "") in each.name and each.name > (asked.after or "")]
    found.sort(key=lambda each: each.name)
    state = visit.gateway.authority
    revocations = [(each, order_of(each)) for each in reversed(state.revocations)]
    return {
        "items": found[:ROWS],
        "name": asked.name or "",
        "next": found[ROWS - 1].name if len(found) > ROWS else None,
        "roles": list(dict.fromkeys([*state.policy.roles, AUDITOR, SUBSCRIBER, ADMIN])),
        "revocations": [each for each in revocations if (asked.name or "") in each[1].actor][:10],
    }


async def revocation(visit: Visit) -> Json:
    which = visit.query(reviewing.WhichRevocation).model_copy(update={"wait": 0})
    report = await reviewing.report(visit.gateway, visit.call(which))
    return {"report": _json(report), "behind": any(gap.kind == "layer-behind" for gap in report.coverage.gaps)}


def _json(model: BaseModel) -> Json:
    return model.model_dump(mode="json", by_alias=True)


Page = Callable[[Visit], Awaitable[Json]]
PAGES: dict[str, Page] = {
    "actions/{id}": action,
    **{page.__name__: page for page in (inbox, queue, search, run, actors, revocation)},
}
