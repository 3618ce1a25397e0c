"""Operations for auditors: coverage, reviews, and the report of a revocation."""

import asyncio
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

from pydantic import StringConstraints

from counterfoil.gateway import queries
from counterfoil.gateway.gateway import INSPECT, Call, Gateway
from counterfoil.gateway.operation import Operation
from counterfoil.ledger.answers import Answer
from counterfoil_events import commands as cmd
from counterfoil_events import ledger_events as ev
from counterfoil_events.event import decode
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules.administering import order_of
from counterfoil_events.rules.reviewing import LOSSES, REVIEWS, calls_at, must_oversee
from counterfoil_events.values import Label, Model, Name
from counterfoil_events.views import View
from counterfoil_projections.coverage import Coverage, Gap, RevocationReport, coverage_of, losses, needs_attention

REVIEWS_PARTITION = 1  # every ledger has it
LOOKS_AT_ONCE = 200


class Scope(Model):
    principal: Label | None = None
    tool: Label | None = None
    run: Label | None = None


class WhichRevocation(queries.Wait):
    actor: Name
    """Who lost the role, or either party to the delegation."""
    revision: int | None = None
    """The latest, if it is left out."""


class WhichReviews(Model):
    after: Annotated[str, StringConstraints(pattern=r"^rev_[0-9a-f]{32}$")] | None = None
    """The `next` of the page before."""


class Change(View):
    id: str
    sequence: int | None
    """As it is now. Null if the log has lost the action."""


class Review(View):
    id: str
    by: str
    at: datetime
    note: str | None
    records: tuple[cmd.Reviewed, ...]
    stale: bool
    changed: list[Change]
    """The records that no longer stand as they were reviewed."""


class Reviews(View):
    items: list[Review]
    next: str | None


async def coverage(gateway: Gateway, call: Call[None, Scope]) -> Coverage:
    """What the evidence cannot show, of the actions that the caller may see."""
    await gateway.actor(call.caller)
    partitions = await _everywhere(gateway, cmd.ListDoubts(**dict(call.query)), call.caller)
    doubted = [action for pages in partitions for page in pages for action in page.found]
    # A layer that has not reached a partition's latest action is behind, whether or not that is in doubt.
    latest = [pages[-1].latest for pages in partitions if pages[-1].latest]
    evidence = await gateway.layers.evidence([each.or_raise() for each in await _look(gateway, None, doubted + latest)])
    behind = [name for each in evidence for name in each.behind]
    return coverage_of(evidence[: len(doubted)], behind, await _losses(gateway))


async def report(gateway: Gateway, call: Call[None, WhichRevocation]) -> RevocationReport:
    """The calls that a past revocation found open, as they stand now. For admins and auditors."""
    must_oversee(await gateway.actor(call.caller))
    actor, revision = call.query.actor, call.query.revision
    made = _revocations(gateway, actor)
    if not made:
        known = actor in gateway.authority.actors
        raise Refusal("not_found", f"nothing was ever revoked from {actor}" if known else f"there is no actor {actor}")
    if revision is not None and revision not in made:
        raise Refusal("not_found", f"the revocations of {actor} have these revisions: {', '.join(map(str, made))}")
    return await report_on(gateway, made[revision or max(made)], call.query.wait)


async def report_on(
    gateway: Gateway, revocation: ev.Revocation, wait: float, open_now: Sequence[str] = ()
) -> RevocationReport:
    revision, order, gaps = revocation.originator_version, order_of(revocation), await _losses(gateway)
    in_flight: list[str] = []
    unknown: list[str] = []
    for number, lists in zip(gateway.router.numbers, await _shelves(gateway, calls_at(revision)), strict=True):
        if not lists or lists[0].left_out:
            gaps.append(Gap(kind="list-incomplete", detail=f"partition {number} did not list all of its open calls"))
        for listed in lists[:1]:
            in_flight += listed.in_flight
            unknown += listed.unknown
    actions = list(dict.fromkeys([*in_flight, *unknown, *open_now]))
    if wait:
        await asyncio.gather(*(gateway.inspect(None, action, wait, "call") for action in {*in_flight, *open_now}))
    evidence = await gateway.layers.evidence([each.or_raise() for each in await _look(gateway, None, actions)])
    first, second = len(in_flight), len(in_flight) + len(unknown)
    return RevocationReport(
        ledger=gateway.keeper.ledger.ledger,
        as_of=gateway.keeper.clock.now(),
        revision=revision,
        actor=order.actor,
        role=order.role,
        delegate=order.delegate,
        revoked_by=revocation.by,
        revoked_at=revocation.timestamp,
        other_revocations=[other for other in _revocations(gateway, order.actor) if other != revision],
        in_flight=evidence[:first],
        unknown=evidence[first:second],
        others=evidence[second:],
        still_open=[each.id for each in evidence if needs_attention(each)],
        coverage=coverage_of(evidence, (), gaps),
    )


async def review(gateway: Gateway, call: Call[cmd.RecordReview, queries.Nothing]) -> Review:
    """Record that you reviewed these actions as they stood, and get the receipt. For admins and auditors."""
    must_oversee(await gateway.actor(call.caller))
    now = await _sequences(gateway, call.caller, [record.id for record in call.body.records])
    for record in call.body.records:
        if record.id not in now:
            raise Refusal("not_found", f"there is no action {record.id}")
        if record.sequence > now[record.id]:
            raise Refusal("invalid", f"{record.id} has only reached sequence {now[record.id]}, not {record.sequence}")
    request = cmd.Request(call.body, caller=call.caller, id=call.command_id or gateway.router.new_id())
    [recorded] = _events([(await gateway.router.ask(request, REVIEWS_PARTITION)).or_raise()])
    return _receipt(recorded, now)


async def reviews(gateway: Gateway, call: Call[None, WhichReviews]) -> Reviews:
    """The reviews, oldest first, and whether each is stale. For admins and auditors."""
    must_oversee(await gateway.actor(call.caller))
    request = cmd.Request(cmd.ReadShelf(prefix=REVIEWS, after=call.query.after or ""))
    page = (await gateway.router.ask(request, REVIEWS_PARTITION)).or_raise()
    recorded = _events([page])
    now = await _sequences(gateway, call.caller, list({record.id: 0 for each in recorded for record in each.records}))
    return Reviews(items=[_receipt(each, now) for each in recorded], next=page.next)


def _receipt(event: ev.ReviewRecorded, now: dict[str, int]) -> Review:
    changed = [Change(id=was.id, sequence=now.get(was.id)) for was in event.records if now.get(was.id) != was.sequence]
    said: dict[str, Any] = {"by": event.by, "at": event.timestamp, "note": event.note, "records": event.records}
    return Review(id=event.review, stale=bool(changed), changed=changed, **said)


def _revocations(gateway: Gateway, actor: str) -> dict[int, ev.Revocation]:
    orders = ((each, order_of(each)) for each in gateway.authority.revocations)
    return {each.originator_version: each for each, order in orders if actor in (order.actor, order.delegate)}


async def _sequences(gateway: Gateway, caller: cmd.Caller, actions: list[str]) -> dict[str, int]:
    """Without those that do not exist."""
    answers = await _look(gateway, caller, actions)
    views = [each.or_raise().view for each in answers if not (each.refusal and each.refusal[0] == "not_found")]
    return {view.id: view.sequence for view in views}


async def _look(gateway: Gateway, caller: cmd.Caller | None, actions: list[str]) -> list[Answer]:
    answers: list[Answer] = []
    for start in range(0, len(actions), LOOKS_AT_ONCE):
        some = actions[start : start + LOOKS_AT_ONCE]
        answers += await asyncio.gather(*(gateway.router.ask(cmd.Request(INSPECT, action, caller)) for action in some))
    return answers


async def _everywhere(
    gateway: Gateway, first: cmd.ReadShelf | cmd.ListDoubts, caller: cmd.Caller | None = None
) -> list[list[Answer]]:
    """Each partition's pages."""

    async def pages(number: int) -> list[Answer]:
        found: list[Answer] = []
        while not found or found[-1].next:
            command = first.model_copy(update={"after": found[-1].next}) if found else first
            found.append((await gateway.router.ask(cmd.Request(command, caller=caller), number)).or_raise())
        return found

    return await asyncio.gather(*map(pages, gateway.router.numbers))


async def _shelves(gateway: Gateway, prefix: str) -> list[list[Any]]:
    return [_events(pages) for pages in await _everywhere(gateway, cmd.ReadShelf(prefix=prefix))]


async def _losses(gateway: Gateway) -> list[Gap]:
    return [gap for events in await _shelves(gateway, LOSSES) for gap in losses(events)]


def _events(pages: list[Answer]) -> list[Any]:
    return [decode(value.encode()) for page in pages for value in page.found]


OPERATIONS = [
    Operation("GET /v1/coverage", coverage),
    Operation("GET /v1/revocations", report),
    Operation("POST /v1/reviews", review),
    Operation("GET /v1/reviews", reviews),
]
