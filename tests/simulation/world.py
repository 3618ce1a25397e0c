"""One seeded run: ledgers, projectors and people, through faults and then through calm."""

import asyncio
import logging
from collections import Counter
from contextlib import suppress
from hashlib import blake2b
from random import Random
from unittest.mock import patch

from cryptography.exceptions import InvalidSignature

from counterfoil.auditing.replay import Replay
from counterfoil.client import invocation
from counterfoil.keys import Keys
from counterfoil.ledger.cache import Cache
from counterfoil.ledger.keeper import Keeper
from counterfoil.log import seals
from counterfoil.log.port import LogUnavailable
from counterfoil.projector.projector import Projector
from counterfoil_events.commands import ReconcileAction
from counterfoil_events.event import FORMAT, encode
from counterfoil_events.ledger_events import LedgerCreated
from counterfoil_projections.folding import PROJECTORS, open_tables
from tests.simulation.callers import ask_about, run_own_tool
from tests.simulation.faults import make_trouble
from tests.simulation.kafka import Group, Kafka
from tests.simulation.loop import EPOCH, Loop, Process
from tests.simulation.node import Node
from tests.simulation.people import AGENTS, People
from tests.simulation.target import Target
from tests.support.invariants import History, Violation, judge

STORMY_SECONDS = 6
CALM_ROUNDS = 100  # a claim made under a clock that ran ahead is waited for that much longer


class QuickKey:
    """Stands in for Ed25519, which would take half of a run's time. The log's contract tests use the real one."""

    @staticmethod
    def sign(message):
        return blake2b(message).digest()

    def verify(self, signature, message):
        if signature != self.sign(message):
            raise InvalidSignature

    @classmethod
    def from_public_bytes(cls, _):
        return cls()


class World(logging.Handler):
    def __init__(self, seed):
        super().__init__(logging.ERROR)
        self.random, self.loop, self.history = Random(seed), Loop(), History()
        self.faulty, self.counts, self.errors = False, Counter(), []
        self.processes, self.nodes, self.disks = [], [], []
        self.partitions = self.random.choice([1, 2])
        self.keys = Keys("a simulated secret", "simulated")
        self.keys.signing = QuickKey()
        facts = {"ledger": "simulated", "format": FORMAT, "partitions": self.partitions + 1, "public_key": "00"}
        self.ledger = LedgerCreated(originator_id="authority", originator_version=1, timestamp=EPOCH, **facts)
        self.kafka, self.target, self.group, self.people = Kafka(self), Target(self), Group(self), People(self)
        self.history.tables = {name: open_tables(name, ":memory:") for name in PROJECTORS}

    def count(self, what):
        self.counts[what] += 1

    def new_process(self):
        self.processes.append(Process(self.loop))
        return self.processes[-1]

    def emit(self, record):
        """A service logs an error only for a fault of its own."""
        self.errors.append(self.format(record))

    def must_not_end(self, task):
        if not task.cancelled():
            self.errors.append(f"a service ended: {task.exception()!r}")

    def run(self, play=None):
        """Raises a Violation, or returns itself."""
        logger = logging.getLogger("counterfoil")
        self.loop.set_exception_handler(lambda _, context: self.errors.append(repr(context)))
        with (
            patch.object(seals, "Ed25519PublicKey", QuickKey),
            patch.object(invocation, "token_hex", lambda size: self.random.randbytes(size).hex()),
            patch.multiple(logger, handlers=[self], propagate=False),
        ):
            try:
                self.loop.run_until_complete(self._live(play or World._storm))
                judge(self.history)
                if self.errors:
                    raise Violation(f"no_service_breaks: {self.errors[0]}")
            finally:
                self.loop.tear_down(self.processes)
                for disk in self.disks:
                    Cache.close(disk)
                for tables in self.history.tables.values():
                    tables.close()
        return self

    async def _live(self, play):
        first = seals.seal(self.keys.signing, "simulated", 0, 0, [encode(self.ledger, "simulated")])
        await seals.append(self.kafka, 0, first)
        await self.people.introduce(Keeper(self.kafka, self.ledger, self.keys, self.new_process()))
        self.nodes += [Node(self, {}) for _ in range(self.random.choice([1, 2, 2]))]
        await asyncio.sleep(1.5)
        await play(self)
        await self._calm()
        await self.project()
        replay = Replay(self.kafka, self.ledger)
        self.history.unlawful = (await replay.run(await replay.ends())).unlawful

    async def _storm(self):
        async def sometime(act, *arguments):
            await asyncio.sleep(self.random.uniform(0, STORMY_SECONDS * 0.6))
            await act(*arguments)

        people, chance = self.people, self.random.random
        acts = [sometime(people.work, self.random.choice(AGENTS)) for _ in range(self.random.randint(3, 9))]
        acts += [sometime(run_own_tool, self, f"own-{n}") for n in range(self.random.choice([0, 1, 2]))]
        acts += [sometime(people.revoke, AGENTS[0])] if chance() < 0.4 else []
        acts += [sometime(people.change_the_policy)] if chance() < 0.15 else []
        acts += [sometime(make_trouble, self) for _ in range(self.random.randint(0, 5))]
        acts += [sometime(self._project_and_die)]
        self.faulty = True
        self.loop.call_later(STORMY_SECONDS, setattr, self, "faulty", False)
        await asyncio.gather(*acts)
        self.faulty = False

    async def _calm(self):
        """Until nothing is open that could be resolved. Clocks are set right, and an admin asks about each unknown."""
        for process in self.processes:
            process.skew = 0
        for _ in range(CALM_ROUNDS):
            before = sum(map(len, self.kafka.topics.values()))
            await asyncio.sleep(1.5)
            partitions = [each for node in self.nodes for each in node.ledger.partitions.values() if each.reign]
            actions = [action for each in partitions for action in each.reign.desk.book.open.values()]
            unknown = [action for action in actions if action.outcome == "unknown" and action.claims[-1].status_query]
            busy = unknown or len(partitions) != self.partitions or any(action.calling for action in actions)
            if not busy and before == sum(map(len, self.kafka.topics.values())):
                break
            await asyncio.gather(*(self._ask_about(action) for action in unknown if not action.calling))
        for process in self.processes:
            process.kill()  # so that the log stands still while it is judged
        await asyncio.sleep(2)
        for number in range(1, self.ledger.partitions):
            batches = seals.Reader(self.ledger, number, 0).feed(self.kafka.events(number))
            self.history.log[number] = [value for batch in batches for value in batch.values]

    def _ask_about(self, action):
        if action.claims[-1].is_held:
            return ask_about(self, action)
        return self.people.tell("admin", ReconcileAction(), action.id, 1)

    async def project(self):
        for tables in self.history.tables.values():
            with suppress(LogUnavailable):
                await Projector(tables, self.ledger, self.kafka).catch_up()

    async def _project_and_die(self):
        """Two copies of the projectors share the tables, and each is killed at some await."""
        await asyncio.sleep(STORMY_SECONDS * 0.3)
        for process in self.new_process(), self.new_process():
            process.trap, process.steps_to_trap = process.kill, self.random.randrange(60)
            process.start(self.project()).add_done_callback(lambda task: task.cancelled() or task.result())


def run_seed(seed, play=None):
    """The seed, what happened in it, and what went wrong if anything did."""
    world = World(seed)
    try:
        world.run(play)
    except Exception as error:
        return seed, world.counts, f"{type(error).__name__}: {error}"
    return seed, world.counts + Counter(event.type for _, event, _ in world.history.story), None
