"""python -m tests.benchmarks.growth FOLDER [SIZES...]: does the ledger grow with its history?

It settles actions through the real ledger on the embedded log, against a target that is a function. At each size it
notes that process's memory, and then starts `counterfoil up` on the folder and has it replay the first key.
"""

import asyncio
import sys
import time
from itertools import count
from pathlib import Path
from statistics import median

import httpx
import psutil
import uvloop

from counterfoil.demo.actor import Actor
from counterfoil.demo.process import LedgerProcess
from counterfoil.dispatcher.dispatcher import Dispatcher
from counterfoil.folder import Folder
from counterfoil.ledger.cache import Cache
from counterfoil.ledger.router import Router
from counterfoil.ledger.service import Ledger
from counterfoil.ledger.site import Site
from counterfoil.running.opening import opened
from counterfoil.running.process import beside, tune_the_collector
from counterfoil.running.projecting import follow_embedded
from counterfoil_events.commands import AddActor, ApplyPolicy, Caller, Request
from counterfoil_events.identity import action_id
from counterfoil_events.proposal import Proposal
from counterfoil_projections.folding import ALL_PROJECTORS

POLICY = """
[roles.worker]
tools = ["post"]

[tools.post]
class = "compensable"
auto_approve = "true"
call = "POST http://127.0.0.1:9/post"
compensation = "take_back"

[tools.take_back]
class = "irreversible"
call = "POST http://127.0.0.1:9/back"
"""


def proposal(number):
    return {"key": f"key-{number}", "tool": "post", "payload": {"number": number, "memo": "x" * 150}}


async def grow(folder, sizes):
    target = httpx.MockTransport(lambda _: httpx.Response(200, stream=httpx.ByteStream(b'{"ok": true}')))
    tokens, working = {}, {}
    for size in sizes:
        numbers = count()
        async with opened(Folder(folder / str(size) / "data"), None, create_with=4) as place:
            keeper = await place.keeper()
            await keeper.change(ApplyPolicy(toml=POLICY), None)
            await keeper.change(AddActor(name="admin", kind="person", roles=["admin"]), None, "admin")
            await keeper.change(AddActor(name="agent", roles=["worker"]), None, "agent")
            caller = Caller("agent", keeper.state.actors["agent"].token_serial)
            router = Router(name := f"to-{size}", keeper, None)
            dispatcher = Dispatcher(target, {}, keeper.clock)
            site = Site(name, keeper, dispatcher, lambda n, at=place: Cache(at.folder.cache(n), at.ledger.ledger))
            ledger = Ledger(site, router)
            ledger.assign(router.numbers)
            async with beside(ledger.run(), *(follow_embedded(name, place) for name in ALL_PROJECTORS)):
                await asyncio.gather(*(settle(router, caller, numbers, size) for _ in range(256)))
                await asyncio.sleep(3)
                working[size], tokens[size] = psutil.Process().memory_info().rss, keeper.keys.token(*caller)
                await ledger.revoke()
    rounds = [{size: restart(folder / str(size), tokens[size]) for size in sizes} for _ in range(7)]
    for size in sizes:
        seconds, memory = map(median, zip(*(each[size] for each in rounds), strict=True))
        print(
            f"{size} actions: {working[size] >> 20} MiB at work, {memory >> 20} MiB after a restart of {seconds:.2f} s"
        )


async def settle(router, caller, numbers, size):
    while (number := next(numbers)) < size:
        command = Proposal(**proposal(number))
        request = Request(command, action_id(caller.name, command.key), caller, router.new_id(), wait_seconds=60)
        assert (await router.ask(request)).view.outcome == "executed"


def restart(folder, token):
    began = time.perf_counter()
    with LedgerProcess(folder, POLICY) as ledger:
        assert Actor(ledger.http, "agent", token).propose(proposal(0)).replayed
        return time.perf_counter() - began, psutil.Process(ledger.child.pid).memory_info().rss


if __name__ == "__main__":
    tune_the_collector()
    uvloop.run(grow(Path(sys.argv[1]), [int(size) for size in sys.argv[2:]] or [100_000, 1_000_000]))
