"""Takes a request to its partition's owner: in memory when that is this process, else through Kafka."""

import asyncio
from dataclasses import replace
from hashlib import sha256
from itertools import count
from typing import Protocol

from counterfoil.ledger.answers import Answer, NoAnswer
from counterfoil.ledger.keeper import Keeper
from counterfoil.ledger.partition import Partition
from counterfoil.log.port import LogUnavailable
from counterfoil_events.commands import AuthorityCommand, Caller, Command, RecordRevision, Request, Revoke
from counterfoil_events.identity import partition_of
from counterfoil_events.refusals import Refusal

PATIENCE_SECONDS = 8.0  # longer than a takeover from a dead ledger
POLL_SECONDS = 2.0  # a remote wait is cut into pieces, so that its owner's death is noticed
RETRY_SECONDS = 0.05


class Post(Protocol):
    """The way to partitions that are owned elsewhere."""

    async def send(self, partition: int, request: Request) -> None:
        """Returns once the request is durable, for whoever owns the partition to find."""

    async def ask(self, partition: int, request: Request) -> Answer: ...


class Router:
    def __init__(self, name: str, authority: Keeper, post: Post | None) -> None:
        self.authority, self._post, self._name, self._ids = authority, post, name, count()
        self._count, self._clock = authority.ledger.partitions, authority.clock
        self.numbers = range(1, self._count)
        self.local: dict[int, Partition] = {}
        self.closing = False
        """The process is ending, so callers are told how things stand rather than kept waiting."""

    def new_id(self) -> str:
        return f"{self._name}-{next(self._ids):09}"

    def partition_of(self, action: str) -> int:
        return partition_of(action, self._count)

    def _owner(self, number: int) -> Partition | None:
        partition = self.local.get(number)
        return partition if partition and (partition.assigned or self._post is None) else None

    async def ask(self, request: Request, number: int | None = None) -> Answer:
        """A request that changes anything has an id, so asking again across a takeover repeats nothing."""
        number = number or self.partition_of(request.subject)
        now = self._clock.monotonic()
        wait_ends, gives_up = now + request.wait_seconds, now + PATIENCE_SECONDS
        while True:
            try:
                if owner := self._owner(number):
                    return await owner.ask(request)
                assert self._post
                piece = min(request.wait_seconds, POLL_SECONDS)
                answer = await self._post.ask(number, replace(request, wait_seconds=piece))
                if not answer.waiting or piece == request.wait_seconds or self.closing:
                    return answer
                gives_up = self._clock.monotonic() + PATIENCE_SECONDS
            except (NoAnswer, LogUnavailable) as error:
                log_is_down = isinstance(error, LogUnavailable) or any(error.args)
                if self.closing or self._clock.monotonic() > gives_up - (PATIENCE_SECONDS / 2 if log_is_down else 0):
                    cause = "the log cannot be reached" if log_is_down else "no ledger answers"
                    raise Refusal("unavailable", f"{cause} for partition {number}") from None
                await asyncio.sleep(RETRY_SECONDS)
            request = replace(request, wait_seconds=max(0, wait_ends - self._clock.monotonic()))

    async def deliver(self, request: Request, number: int | None = None) -> Answer | None:
        """Keeps trying until the request is decided here, or durable on its way to its owner."""
        number = number or self.partition_of(request.subject)
        while True:
            try:
                if owner := self._owner(number):
                    return await owner.ask(request)
                assert self._post
                request.id = request.id or self.new_id()
                await self._post.send(number, request)
                return None
            except (NoAnswer, LogUnavailable):
                await asyncio.sleep(RETRY_SECONDS)

    async def report(self, request: Request) -> None:
        await self.deliver(request)

    async def ask_all(self, command: Command, caller: Caller | None, name: str) -> list[Answer]:
        """Raises unless every partition has answered, and names those that have not."""
        asking = [self.ask(Request(command, caller=caller, id=name), number) for number in self.numbers]
        results = await asyncio.gather(*asking, return_exceptions=True)
        outstanding = [str(n) for n, result in zip(self.numbers, results, strict=True) if isinstance(result, Refusal)]
        if outstanding:
            raise Refusal("unavailable", f"not yet in force in these partitions: {', '.join(outstanding)}")
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return [result.or_raise() for result in results if isinstance(result, Answer)]

    async def administer(self, command: AuthorityCommand, caller: Caller, name: str | None) -> tuple[int, list[Answer]]:
        """A change is acknowledged only when every partition has recorded it."""
        content = sha256(repr(command).encode()).hexdigest()[:16]  # an id that is used again must not hide a revocation
        revision = await self.authority.change(command, caller, name and f"{caller.name}/{name}/{content}")
        revocation = command if isinstance(command, Revoke) else None
        record = RecordRevision(revision=revision, revocation=revocation, by=caller.name)
        try:
            return revision, await self.ask_all(record, None, self.new_id())
        except Refusal as refusal:
            raise Refusal(refusal.code, f"revision {revision} is recorded, but {refusal.detail}") from None
