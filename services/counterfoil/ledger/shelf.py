"""What an owner does for auditors. It answers from its own state, so a projector that lags cannot hide a gap."""

from contextlib import suppress
from hashlib import sha256
from heapq import nsmallest

from counterfoil.ledger.answers import Answer
from counterfoil.ledger.book import Book
from counterfoil.ledger.desk import Desk
from counterfoil_events import commands as cmd
from counterfoil_events import ledger_events as ev
from counterfoil_events.refusals import Refusal
from counterfoil_events.rules import access, reviewing
from counterfoil_events.rules.administering import order_of

# Decisions wait while a page is read, and an answer must fit in one record.
EVENTS_PER_PAGE = 10
DOUBTS_PER_PAGE = 200
MAX_LISTED_CALLS = 5000


def list_calls(desk: Desk, since: int) -> None:
    """For each revocation after that revision."""
    for revocation in desk.authority.revocations:
        if revocation.originator_version > since:
            in_flight, unknown = reviewing.open_calls(desk.book.open.values(), order_of(revocation))
            listed = [action.id for action in in_flight + unknown][:MAX_LISTED_CALLS]
            desk.book.note(
                ev.CallsListed,
                desk.clock.now(),
                revision=revocation.originator_version,
                in_flight=listed[: len(in_flight)],
                unknown=listed[len(in_flight) :],
                left_out=len(in_flight) + len(unknown) - len(listed),
            )


def read(book: Book, command: cmd.ReadShelf) -> Answer:
    page = book.shelved(command.prefix, command.after, EVENTS_PER_PAGE)
    return Answer(found=tuple(value for _, value in page), next=page[-1][0] if len(page) == EVENTS_PER_PAGE else None)


def doubts(desk: Desk, caller: cmd.Caller | None, command: cmd.ListDoubts) -> Answer:
    """Of the closed actions, it reads only those that once had a conflict or an unconfirmed cancel."""
    assert caller
    book, actor, found = desk.book, desk.authority.identify(caller), []
    closed = {action for _, action in book.shelved(reviewing.DOUBTS, command.after, DOUBTS_PER_PAGE)}
    page = nsmallest(DOUBTS_PER_PAGE, closed.union(action for action in book.open if action > command.after))
    for action in filter(reviewing.in_doubt, map(book.action, page)):
        if (
            command.principal in (None, action.principal)
            and command.tool in (None, action.proposal.tool)
            and command.run in (None, action.proposal.run)
        ):
            with suppress(Refusal):
                access.must_see(desk.authority, actor, action)
                found.append(action.id)
    following = page[-1] if len(page) == DOUBTS_PER_PAGE else None
    return Answer(found=tuple(found), next=following, latest=book.marked(reviewing.LATEST))


def review(desk: Desk, request: cmd.Request, command: cmd.RecordReview, earlier: str | None) -> Answer:
    """Its id sorts by its offset, and ends in a hash of what it says."""
    assert request.caller
    book, by = desk.book, request.caller.name
    reviewing.must_oversee(desk.authority.identify(request.caller))
    content = sha256(f"{by} {command.model_dump_json()}".encode()).hexdigest()[:20]
    name = f"rev_{book.offset:012x}{content}"
    if earlier is None:
        book.note(ev.ReviewRecorded, desk.clock.now(), command=request.name, review=name, by=by, **dict(command))
    elif not (earlier.startswith(reviewing.REVIEWS) and earlier.endswith(content)):
        raise Refusal("command_id_reused", f"the id {request.id} was first used for another command")
    return Answer(found=(book.marked(earlier or reviewing.REVIEWS + name) or "",))
