"""Takes one request to its rule: each command acts once, under the latest authority, and a refusal is recorded."""

from counterfoil.ledger import shelf
from counterfoil.ledger.answers import Answer, Job
from counterfoil.ledger.desk import Desk
from counterfoil_events import commands as cmd
from counterfoil_events import ledger_events as ev
from counterfoil_events.action import Action
from counterfoil_events.identity import compensation_id
from counterfoil_events.proposal import Proposal
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, cancelling, deciding, proposing, reconciling, reviewing
from counterfoil_events.rules.step import Step
from counterfoil_events.transitions import UNCLAIMED, Phase


def follow_authority(desk: Desk) -> None:
    """The revision goes on the record before any decision that rests on it."""
    applied, authority = desk.book.standing.revision, desk.authority
    if applied != authority.revision:
        desk.book.note(ev.RevisionApplied, desk.clock.now(), revision=authority.revision)
        if authority.narrowed_at > applied:
            desk.due.extend(action.id for action in desk.book.open.values() if action.phase in UNCLAIMED)
            shelf.list_calls(desk, since=applied)


def handle(desk: Desk, request: cmd.Request, job: Job | None) -> None:
    follow_authority(desk)
    began, step, book = desk.clock.monotonic(), desk.step(), desk.book
    name, command, offset = request.name, request.command, book.offset
    earlier = book.marked(name) if name else None
    book.command, desk.request = None if earlier else name, request
    action, answer = None, Answer()
    try:
        if isinstance(command, cmd.RecordRevision):
            answer = _report_calls(desk, command, cancel=not earlier)
        elif isinstance(command, cmd.ReadShelf):
            answer = shelf.read(book, command)
        elif isinstance(command, cmd.ListDoubts):
            answer = shelf.doubts(desk, request.caller, command)
        elif isinstance(command, cmd.RecordReview) and not (earlier and earlier.startswith("refused ")):
            answer = shelf.review(desk, request, command, earlier)
        elif earlier:
            action = _as_before(step, request, earlier)
        elif isinstance(command, cmd.RefuseCommand):
            book.note(ev.CommandRefused, step.now, command=name, **dict(command))
        elif isinstance(command, cmd.ResumeLog):
            _resume(desk, step, request, command)
        else:
            attempts = book.action(request.subject).attempt if isinstance(command, Proposal) else None
            action = deciding.decide(step, request)
            if job:
                job.replayed = attempts == action.attempt
        if name and not earlier and book.offset == offset and request.may_recur:
            known = action.id if action and action.phase is not Phase.NEW else ""
            book.note(ev.CommandRepeated, step.now, command=name, action=known, published=request.is_published)
    except Refusal as refusal:
        answer = Answer(refusal=(refusal.code, refusal.detail))
        passing = refusal.code == "limit_reached" and not request.is_published  # a flood must not fill the log
        if not (passing or isinstance(command, cmd.Look) or (earlier or "").startswith("refused ")):
            _record_refusal(desk, step, request, refusal, None if earlier else name)
    book.command = desk.request = None
    desk.finish(step, action, began)
    if job and action and request.caller and isinstance(command, cmd.BeginQuery):
        question = reconciling.question_now(step, action, request.caller.name, action.claims[-1].policy_revision)
        desk.answers.append((job, Answer(question=question)))
    elif job and action and (request.caller or isinstance(command, cmd.InspectAction)):
        job.replayed |= bool(earlier and earlier.startswith("repeated ") and isinstance(command, Proposal))
        desk.answer(step, action, job)
    elif job:
        desk.answers.append((job, answer))


def _as_before(step: Step, request: cmd.Request, earlier: str) -> Action | None:
    if earlier.startswith("refused "):
        raise Refusal(*earlier.split(" ", 2)[1:])
    if request.caller is None or not request.subject:
        return None
    actor = step.authority.identify(request.caller)
    subject = earlier.removeprefix("repeated ")
    if subject not in (request.subject, compensation_id(request.subject)):
        raise Refusal("command_id_reused", f"the id {request.id} was first used for another command")
    action = step.facts.action(subject)
    if isinstance(request.command, Proposal):
        proposing.must_be_the_same(action, request.command)
    else:
        access.must_see(step.authority, actor, action)
    return action


def _record_refusal(desk: Desk, step: Step, request: cmd.Request, refusal: Refusal, name: str | None) -> None:
    exists = request.subject and desk.action(request.subject).phase is not Phase.NEW
    desk.book.note(
        ev.CommandRefused,
        step.now,
        command=name,
        code=refusal.code,
        detail=refusal.detail,
        source=request.caller.name if request.caller else None,
        id=request.id,
        action=request.subject if exists else None,
    )


def _report_calls(desk: Desk, command: cmd.RecordRevision, *, cancel: bool) -> Answer:
    """The list comes from the owner's own state, so a projector that lags cannot hide a call."""
    revocation = command.revocation
    if revocation is None:
        return Answer()

    in_flight, unknown = reviewing.open_calls(desk.book.open.values(), revocation)
    for action in in_flight if cancel and revocation.cancel_in_flight else ():
        began, step = desk.clock.monotonic(), desk.step()
        cancelling.cancel(step, action, command.by, on_disconnect=False)
        deciding.advance(step, action)
        desk.finish(step, action, began)
    return Answer(in_flight=tuple(each.id for each in in_flight), unknown=tuple(each.id for each in unknown))


def _resume(desk: Desk, step: Step, request: cmd.Request, command: cmd.ResumeLog) -> None:
    assert request.caller
    access.must_be_admin(desk.authority.identify(request.caller))
    if desk.halted:
        for action in list(desk.book.open.values()):
            deciding.doubt(step, action, request.caller.name)
            desk.due.append(action.id)
        desk.book.note(ev.LogResumed, step.now, by=request.caller.name, note=command.note)
