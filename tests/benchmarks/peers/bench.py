"""Measures the peers and prints Markdown tables. A peer is written `name` or `name:option=value,...`."""

import argparse
import asyncio
import importlib
import os
import subprocess
import sys
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import AsyncIterator
from contextlib import suppress
from statistics import median, quantiles
from typing import Any

import psutil
import uvloop
from common import Json, session
from stack import HERE, Stack, free_port, listening

PEERS = {
    "speed": [
        "restate:partitions=1,asgi_workers=2",
        "restate:partitions=1,asgi_workers=2,client=httpx",
        "restate",
        "dbos:pre_ping=0,pool=5,processes=2",
        "dbos:pre_ping=0,pool=5",
        "temporal:local=1",
        "temporal",
        "langgraph:processes=2",
        "langgraph",
    ],
    "safety": ["restate", "restate:max_attempts=1", "dbos", "temporal", "temporal:max_attempts=1", "langgraph"],
}
IN_FLIGHT = 50
PORT = free_port()
TARGET = f"http://127.0.0.1:{PORT}"
Rows = AsyncIterator[dict[str, str]]


def open_peer(spec: str) -> Stack:
    name, _, rest = spec.partition(":")
    pairs = (item.split("=") for item in rest.split(",") if item)
    options: Json = {key: int(value) if value.isdigit() else value for key, value in pairs}
    stack: Stack = importlib.import_module(f"peer_{name}").Peer(options | {"target": TARGET})
    return stack


async def ask(method: str, path: str) -> Any:
    async with session().request(method, TARGET + path) as reply:
        return await reply.json()


def fresh() -> str:
    return uuid.uuid4().hex[:12]


def summary(column: str, values: list[float]) -> str:
    if column == "duplicates":
        return ", ".join(f"{value:.0f}" for value in values)
    middle = median(values)
    if column.startswith("/s"):
        return f"{middle:.0f} ({min(values):.0f}-{max(values):.0f})"
    return f"{middle:.{0 if middle >= 30 else 2}f}"


def usage(stack: Stack) -> tuple[float, float, float]:
    """CPU seconds, RSS and PSS (MiB) of the peer. RSS counts shared pages once per process."""
    cpu = rss = pss = 0.0
    for process in stack.processes():
        with suppress(psutil.NoSuchProcess):
            memory = process.memory_full_info()
            cpu, rss, pss = cpu + sum(process.cpu_times()[:4]), rss + memory.rss, pss + memory.pss
    return cpu, rss / 2**20, pss / 2**20


async def load(stack: Stack, width: int, seconds: float) -> tuple[float, list[float], int]:
    """Actions per second, their latencies, and the duplicate effects that the target saw."""
    prefix, n = fresh(), min(width, len(stack.ports))
    parts = await asyncio.gather(
        *(stack.call("load", f"{prefix}-{i}", width // n, seconds, worker=i) for i in range(n))
    )
    latencies = [latency for part in parts for latency in part["latencies"]]
    seen = await ask("GET", f"/take/{prefix}")
    assert seen["keys"] == len(latencies), "the target did not see every completed action"
    return len(latencies) / max(part["seconds"] for part in parts), latencies, seen["effects"] - seen["keys"]


async def speed_run(spec: str, args: argparse.Namespace) -> dict[str, float]:
    """One run, from an empty data directory."""
    got: dict[str, float] = {}
    with open_peer(spec) as stack:
        began = time.perf_counter()
        await stack.start_servers()
        await stack.start_workers()
        await stack.call("act", fresh())
        cold = time.perf_counter() - began
        _, first_rss, first_pss = usage(stack)
        duplicates = (await load(stack, 8, 1))[2]  # warm-up
        for width in args.widths:
            before = usage(stack)[0]
            got[f"/s c={width}"], latencies, extra = await load(stack, width, args.seconds)
            cpu, rss, pss = usage(stack)
            duplicates += extra
            if width == 1:
                got["p50 ms"] = median(latencies) * 1e3
                got["p99 ms"] = quantiles(latencies, n=100, method="inclusive")[98] * 1e3
            if width == 64:
                got["CPU ms/action"] = (cpu - before) / len(latencies) * 1e3
        got["lag s"] = await stack.lag()
    memory = {"first RSS": first_rss, "first PSS": first_pss, "last RSS": rss, "last PSS": pss}
    return got | memory | {"cold start s": cold, "duplicates": duplicates, "load avg": os.getloadavg()[0]}


async def repeated(specs: list[str], args: argparse.Namespace) -> Rows:
    """Medians of runs taken in turn, so that a noisy minute does not fall on one peer."""
    runs: defaultdict[str, list[dict[str, float]]] = defaultdict(list)
    for spec in specs * args.repeats:
        runs[spec].append(await speed_run(spec, args))
    for spec, got in runs.items():
        yield {args.table: spec} | {name: summary(name, [run[name] for run in got]) for name in got[0]}


async def experiment(stack: Stack, name: str) -> dict[str, str]:
    prefix = fresh()
    keys = [f"{prefix}-{i}" for i in range(IN_FLIGHT)]
    for key in keys:
        await stack.call("start", key, "drop" if name == "drop" else "hold")
    async with asyncio.timeout(30):
        while len(await ask("GET", f"/counts/{prefix}")) < IN_FLIGHT:
            await asyncio.sleep(0.02)
    await asyncio.sleep(0.5)  # every effect has now landed, and no reply has been sent
    began = time.perf_counter()
    if name == "kill -9":
        stack.kill_workers()
        await stack.start_workers()
        for key in keys:
            await stack.call("recover", key)
    elif name == "cancel":
        for key in keys:
            await stack.call("cancel", key)
        await asyncio.sleep(2)
    await ask("POST", "/release/")
    for key in keys:
        while not (await stack.call("status", key))[0] and time.perf_counter() - began < 60:
            await asyncio.sleep(0.1)
    settled = time.perf_counter() - began
    await asyncio.sleep(2)  # time for a late retry or a late record
    reports = Counter([(await stack.call("status", key))[1] for key in keys])
    effects = (await ask("GET", f"/take/{prefix}"))["effects"]
    return {
        "experiment": name,
        "effects": str(effects),
        "duplicates": str(effects - IN_FLIGHT),
        "settled within s": f"{settled:.1f}",
        "peer reports": "; ".join(f"{n}x {' '.join(text.split())[:200]}" for text, n in reports.items()),
    }


async def safety(specs: list[str], args: argparse.Namespace) -> Rows:
    for spec in specs:
        with open_peer(spec) as stack:
            await stack.start_servers()
            await stack.start_workers()
            await stack.call("act", fresh())
            for name in ("drop", "cancel", "kill -9"):
                yield {"peer": spec} | await experiment(stack, name)


async def main(args: argparse.Namespace) -> None:
    target = subprocess.Popen([sys.executable, str(HERE / "target.py"), str(PORT)])
    try:
        await listening(PORT)
        measure = {"speed": repeated, "safety": safety}[args.table]
        first = True
        async for row in measure(args.peers or PEERS[args.table], args):
            if first:
                print("|", " | ".join(row), "|\n" + "|---" * len(row) + "|")
                first = False
            print("|", " | ".join(row.values()), "|", flush=True)
    finally:
        target.kill()
        target.wait()
        await session().close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=PEERS, nargs="?", default="speed")
    parser.add_argument("peers", nargs="*")
    parser.add_argument("--seconds", type=float, default=3, help="per load loop")
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--widths", type=int, nargs="+", default=[1, 64, 256], help="concurrency levels")
    uvloop.run(main(parser.parse_intermixed_args()))
