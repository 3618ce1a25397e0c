"""Restate: caller -> server ingress -> Python service. The benchmark process is the caller."""

import asyncio
import signal
import sys
from contextlib import suppress
from typing import Any

import aiohttp
import restate
from common import OPTIONS, Caller, Json, action, post, session
from stack import Stack, free_port, listening

service = restate.Service("Actions")
STEP: restate.RunOptions[Json] = restate.RunOptions(max_attempts=OPTIONS.get("max_attempts"))


@service.handler()
async def act(ctx: restate.Context, payload: Json) -> Json:
    return await ctx.run_typed("post", post, STEP, payload=payload)


app = restate.app([service])

CONFIG = """
disable-telemetry = true
disable-prometheus = true
log-filter = "warn"
default-num-partitions = {partitions}
listen-mode = "tcp"
bind-ip = "127.0.0.1"
advertised-host = "127.0.0.1"
bind-address = "127.0.0.1:{node}"
advertised-address = "http://127.0.0.1:{node}/"
[admin]
disable-web-ui = true
bind-address = "127.0.0.1:{admin}"
advertised-address = "http://127.0.0.1:{admin}/"
[ingress]
bind-address = "127.0.0.1:{ingress}"
advertised-address = "http://127.0.0.1:{ingress}/"
"""
BIND = "--host 127.0.0.1 --port {port}"
SERVERS = {
    "granian": "granian --interface asginl --http 2 --loop uvloop --no-ws " + BIND,
    "uvicorn": "uvicorn --http zttp --http2 --loop uvloop --lifespan off --no-access-log " + BIND,
    "hypercorn": "hypercorn --worker-class uvloop --bind 127.0.0.1:{port}",
}


class RestateCaller(Caller):
    def __init__(self, ingress: int, admin: int) -> None:
        super().__init__()
        self.url, self.admin = f"http://127.0.0.1:{ingress}/Actions/act", f"http://127.0.0.1:{admin}"

    async def act(self, key: str, mode: str = "ok") -> Any:
        async with session().post(self.url, json=action(key, mode), headers={"idempotency-key": key}) as reply:
            return await reply.json()

    async def row(self, key: str) -> Json:
        columns = "id, status, completion_result, completion_failure, last_failure"
        query = {"query": f"select {columns} from sys_invocation where idempotency_key = '{key}'"}
        async with session().post(f"{self.admin}/query", json=query, headers={"accept": "application/json"}) as reply:
            return dict((await reply.json())["rows"][0])

    async def status(self, key: str) -> tuple[bool, str]:
        row = await self.row(key)
        return row["status"] == "completed", " ".join(str(v) for k, v in row.items() if v and k != "id")

    async def cancel(self, key: str) -> None:
        async with session().patch(f"{self.admin}/invocations/{(await self.row(key))['id']}/cancel"):
            pass


class Peer(Stack):
    async def start_servers(self) -> None:
        node, admin, ingress = free_port(), free_port(), free_port()
        partitions = self.options.get("partitions", 24)
        (self.dir / "restate.toml").write_text(
            CONFIG.format(partitions=partitions, node=node, admin=admin, ingress=ingress)
        )
        self.servers.append((self.spawn(["restate-server", "--no-logo", "-c", "restate.toml"]), signal.SIGKILL))
        self.caller, self.registered = RestateCaller(ingress, admin), False
        await listening(admin)
        await listening(ingress)

    async def start_workers(self) -> None:
        argv = SERVERS[self.options.get("asgi", "granian")].format(port=self.ports[0]).split()
        workers = str(self.options.get("asgi_workers", 1))
        self.workers.append(self.spawn([sys.executable, "-m", *argv, "--workers", workers, "peer_restate:app"]))
        await listening(self.ports[0])
        deployment = {"uri": f"http://127.0.0.1:{self.ports[0]}"}
        for _ in range(1000):
            if self.registered:
                return
            with suppress(aiohttp.ClientError):
                async with session().post(f"{self.caller.admin}/deployments", json=deployment):
                    self.registered = True
            await asyncio.sleep(0.02)
        raise TimeoutError("could not register the service")

    async def call(self, method: str, *args: Any, worker: int = 0) -> Any:
        return await getattr(self.caller, method)(*args)
