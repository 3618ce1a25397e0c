"""Obeys the commands topic. Each command's id is recorded with its effect, so a second reading does nothing."""

import asyncio
import logging
from contextlib import suppress
from datetime import UTC, datetime

from aiokafka import ConsumerRecord

from counterfoil.ledger import wire
from counterfoil.ledger.post import SIGNATURE, KafkaPost
from counterfoil.ledger.router import Router
from counterfoil.log.port import LogUnavailable
from counterfoil_events.commands import RefuseCommand, Request
from counterfoil_events.proposal import Proposal

logger = logging.getLogger("counterfoil")
LATEST_TIME_MS = 2**47  # a publisher sets a record's time, and may set any


class Intake:
    def __init__(self, router: Router, post: KafkaPost) -> None:
        self._router, self._post, self._authority = router, post, router.authority
        self._replying: set[asyncio.Task[None]] = set()

    async def take(self, records: tuple[ConsumerRecord, ...]) -> None:
        """Returns when every command is decided, or is durable on its way to its partition."""
        parsed = [self._parse(record) for record in records]
        if any(revision > self._authority.state.revision for _, revision in parsed):
            await self._catch_up()
            parsed = [self._parse(record) for record in records]
        await asyncio.gather(
            *(self._obey(record, request) for record, (request, _) in zip(records, parsed, strict=True))
        )

    async def _catch_up(self) -> None:
        while True:
            with suppress(LogUnavailable):
                return await self._authority.catch_up()
            await asyncio.sleep(0.25)

    def _parse(self, record: ConsumerRecord) -> tuple[Request, int]:
        """With the revision that it needs. A token that we do not know may be newer than our authority."""
        value, headers, state = record.value or b"", dict(record.headers), self._authority.state
        at = datetime.fromtimestamp(min(max(record.timestamp or 0, 0), LATEST_TIME_MS) / 1000, UTC)
        try:
            if SIGNATURE in headers and self._post.is_ours(value, headers[SIGNATURE]):
                return wire.unpack(value, at)
            request = wire.published(value, headers.get("signature") or b"", at, self._authority.keys, state)
        except Exception:
            logger.exception("the command at %d:%d could not be read", record.partition, record.offset)
            request = Request(RefuseCommand(code="internal", detail="the ledger could not read this command"))
        if isinstance(request.command, Proposal) and headers.get("traceparent"):
            request.command = request.command.traced(headers["traceparent"].decode("latin-1"))
        if isinstance(request.command, RefuseCommand):
            request.id = f"{record.partition}:{record.offset}:{record.timestamp}"
            return request, state.revision + (request.command.code == "unauthenticated")
        return request, 0

    async def _obey(self, record: ConsumerRecord, request: Request) -> None:
        here = record.partition + 1
        if request.reply_to:
            # Its gateway asks again if no reply comes, so nothing need wait for it.
            self._replying.add(task := asyncio.create_task(self._reply(request, request.reply_to, here)))
            task.add_done_callback(self._replying.discard)
            return
        answer = await self._router.deliver(request, None if request.subject else here)
        if answer and answer.refusal and answer.refusal[0] == "internal":
            source = request.caller.name if request.caller else None
            refuse = RefuseCommand(code="internal", detail=answer.refusal[1], source=source, id=request.id)
            await self._router.deliver(Request(refuse, id=f"{record.partition}:{record.offset}"), here)

    async def _reply(self, request: Request, reply_to: str, here: int) -> None:
        if answer := await self._router.deliver(request, here):
            await self._post.reply(reply_to, answer)
