"""python -m tests.benchmarks.overload [SECONDS]: ten times the callers that there is room for, under a memory cap.

A caller that is turned away waits five seconds. A quiet agent works beside them. The ledger is then killed.
"""

import asyncio
import resource
import sys
import time
from collections import defaultdict
from contextlib import AsyncExitStack
from itertools import count
from statistics import quantiles

import aiohttp
import psutil
import uvloop

from counterfoil import AsyncClient, LedgerError
from counterfoil.gateway.admission import PLACES
from tests.benchmarks.rig import payload, rig

CALLERS, CAP_BYTES = 10 * PLACES // 2, 2**30


async def flood(ledger, noisy, quiet, seconds):
    times, acknowledged, numbers, ends = defaultdict(list), {}, count(), time.monotonic() + seconds

    async def call(name, propose, pause):
        while (began := time.monotonic()) < ends:
            number = next(numbers)
            answer, action = await propose(str(number), payload(number))
            times[name, answer].append(time.monotonic() - began)
            if action:
                acknowledged[action] = answer
            await asyncio.sleep(pause if action else 5)

    def by_socket(client):
        async def propose(key, content):
            try:
                action = await client.propose("post", content, key=key)
                return action.outcome, action.id
            except LedgerError as error:
                return error.code, None

        return propose

    def by_http(actor):
        async def propose(key, content):
            body, headers = {"key": key, "tool": "post", "payload": content}, {"authorization": f"Bearer {actor.token}"}
            async with http.post(f"{ledger.url}/v1/actions", json=body, headers=headers) as reply:
                said = await reply.json()
                return said.get("outcome") or said["code"], said.get("id")

        return propose

    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)))
        sockets = [await stack.enter_async_context(AsyncClient(ledger.url, noisy.token, patience=0)) for _ in range(9)]
        ways = [("noisy, HTTP", by_http(noisy)), *(("noisy, socket", by_socket(client)) for client in sockets)]
        await asyncio.gather(
            call("quiet, HTTP", by_http(quiet), 0.2), *(call(*ways[n % 10], 0) for n in range(CALLERS))
        )
    return times, acknowledged


async def still_executed(ledger, actions):
    async with AsyncClient(ledger.url, ledger.admin_token) as client:
        found = []
        for start in range(0, len(actions), 1000):
            found += await asyncio.gather(*map(client.get, actions[start : start + 1000]))
        return sum(action.outcome == "executed" for action in found)


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with rig("kafka") as ledger:
        resource.prlimit(ledger.child.pid, resource.RLIMIT_DATA, (CAP_BYTES, CAP_BYTES))
        seconds = float(sys.argv[1]) if sys.argv[1:] else 60
        times, acknowledged = uvloop.run(flood(ledger, ledger.add("noisy"), ledger.add("quiet"), seconds))
        for (name, answer), each in sorted(times.items()):
            cuts = quantiles(each * 2, n=100, method="inclusive")
            print(f"{name:14} {answer:14} {len(each):7} answers, median {cuts[49]:.2f} s, 99th {cuts[98]:.2f} s")
        print(f"{psutil.Process(ledger.child.pid).memory_info().rss >> 20} MiB in use, of {CAP_BYTES >> 20}")
        ledger.kill()
        ledger.start()
        kept, effects = (
            uvloop.run(still_executed(ledger, list(acknowledged))),
            ledger.http.get(f"{ledger.target}/effects/").json(),
        )
        print(f"{len(acknowledged)} acknowledged, {kept} there after a kill, {sum(effects.values())} effects")
        sys.exit(not (kept == len(acknowledged) and effects == dict.fromkeys(acknowledged, 1)))
