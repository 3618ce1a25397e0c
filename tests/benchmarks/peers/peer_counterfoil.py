"""Counterfoil as `counterfoil up` runs it, with default settings and every projector at work.

Options: log=kafka|embedded; entry=http (aiohttp callers, as for Restate), client (its AsyncClient) or topic (each
proposal is published to Kafka and read back as an outcome, and each caller has 16 outstanding).
"""

import asyncio
import hmac
import json
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import aiohttp
import uvloop
from common import OPTIONS, Caller, Json, Load, action, serve, session

FOR_JARS = ("HOME", "XDG_CACHE_HOME", "JAVA_HOME", "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE")  # to find or fetch Kafka
OUTSTANDING = 16
POLICY = """
[roles.worker]
tools = ["post"]

[tools.post]
class = "compensable"
auto_approve = "true"
call = "POST {target}/{{payload.mode}}/{{payload.key}}"
status = "GET {target}/status/{{payload.key}}"
compensation = "take_back"

[tools.take_back]
class = "irreversible"
call = "POST {target}/ok/back"
"""


class HttpCaller(Caller):
    def __init__(self, url: str, token: str) -> None:
        super().__init__()
        self.url, self.headers = f"{url}/v1/actions", {"authorization": f"Bearer {token}"}

    async def ask(self, method: str, path: str, body: Json | None = None) -> Json:
        async with session().request(method, self.url + path, json=body, headers=self.headers) as reply:
            return dict(await reply.json())

    async def act(self, key: str, mode: str = "ok") -> Any:
        got = await self.ask("POST", "?wait=30", {"key": key, "tool": "post", "payload": action(key, mode)})
        assert mode != "ok" or got["outcome"] == "executed", got
        return got

    async def find(self, key: str) -> Json:
        return await self.ask("GET", "/" + (await self.ask("GET", f"?key={key}"))["items"][0]["id"])

    async def status(self, key: str) -> tuple[bool, str]:
        got = await self.find(key)
        return got["outcome"] in ("executed", "not_executed"), f"{got['status']} {got['outcome']}"

    async def cancel(self, key: str) -> None:
        await self.ask("POST", f"/{(await self.find(key))['id']}/cancel")


class ClientCaller(Caller):
    def __init__(self, client: Any) -> None:
        super().__init__()
        self.client = client

    async def act(self, key: str, mode: str = "ok") -> Any:
        got = await self.client.propose("post", action(key, mode), key=key)
        assert got.outcome == "executed", got


class TopicCaller(Caller):
    def __init__(self, producer: Any) -> None:
        super().__init__()
        self.producer = producer
        self.waiting: dict[str, asyncio.Future[Json]] = {}

    async def act(self, key: str, mode: str = "ok") -> Any:
        data = {"key": key, "tool": "post", "payload": action(key, mode)}
        event = {"specversion": "1.0", "type": "action.proposed", "source": "bench", "id": key, "data": data}
        value, self.waiting[key] = json.dumps(event).encode(), (outcome := asyncio.Future())
        signature = hmac.digest(OPTIONS["token"].encode(), value, "sha256").hex().encode()
        await self.producer.send("counterfoil.commands", value, b"bench", headers=[("signature", signature)])
        assert (await outcome)["outcome"] == "executed", outcome

    async def load(self, prefix: str, width: int, seconds: float) -> Load:
        return await super().load(prefix, width * OUTSTANDING, seconds)

    async def listen(self, consumer: Any) -> None:
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    outcome = json.loads(record.value)["data"]
                    self.waiting.pop(outcome["key"]).set_result(outcome)


async def topic_worker() -> None:
    from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

    kafka = {"bootstrap_servers": f"127.0.0.1:{OPTIONS['kafka']}"}
    async with (
        AIOKafkaProducer(**kafka, acks="all", linger_ms=5, max_batch_size=2**19) as producer,
        AIOKafkaConsumer("counterfoil.outcomes", **kafka, auto_offset_reset="earliest") as consumer,
    ):
        caller = TopicCaller(producer)
        await asyncio.gather(serve(caller), caller.listen(consumer))


async def client_worker() -> None:
    from counterfoil import AsyncClient

    os.environ.update(COUNTERFOIL_URL=OPTIONS["url"], COUNTERFOIL_TOKEN=OPTIONS["token"])
    async with AsyncClient() as client:
        await serve(ClientCaller(client))


if __name__ == "__main__":
    uvloop.run(client_worker() if OPTIONS["entry"] == "client" else topic_worker())
else:
    from stack import Stack, free_port, listening

    class Peer(Stack):
        async def start_servers(self) -> None:
            (self.dir / "counterfoil.toml").write_text(POLICY.format(target=self.options["target"]))
            self.programs, port = Path(os.environ["COUNTERFOIL_BIN"]), free_port()
            self.options["url"] = f"http://127.0.0.1:{port}"
            kept = [f"{name}={os.environ[name]}" for name in FOR_JARS if name in os.environ]
            self.up = ["env", *kept, str(self.programs / "counterfoil"), "up"]
            self.up += ["--config", "counterfoil.toml", "--data", "data", "--port", str(port)]
            if self.options.get("log", "kafka") == "kafka":
                self.options["kafka"] = free_port()
                self.up += ["--kafka", f"local:{self.options['kafka']}"]

        async def start_workers(self) -> None:
            url = self.options["url"]
            self.workers.append(self.spawn(self.up))
            async with asyncio.timeout(120):
                while self.workers[0].poll() is None:
                    with suppress(aiohttp.ClientError):
                        async with session().get(f"{url}/readyz"):
                            break
                    await asyncio.sleep(0.02)
                else:
                    raise RuntimeError(f"`up` ended with {self.workers.pop().returncode}")
            if "token" not in self.options:
                admin = {"authorization": f"Bearer {(self.dir / 'data/admin.token').read_text().strip()}"}
                agent = {"name": "bench", "kind": "agent", "roles": ["worker"]}
                async with session().post(f"{url}/v1/actors", json=agent, headers=admin) as reply:
                    self.options["token"] = (await reply.json())["token"]
                self.caller = HttpCaller(url, self.options["token"])
            if self.options.get("entry", "http") != "http":
                self.workers.append(self.spawn([str(self.programs / "python"), __file__], {"port": self.ports[0]}))
                await listening(self.ports[0])

        async def call(self, method: str, *args: Any, worker: int = 0) -> Any:
            if self.options.get("entry", "http") != "http":
                return await super().call(method, *args)
            return await getattr(self.caller, method)(*args)

        async def lag(self) -> float:
            """Until the three layers show an action that came after all the others."""
            began, last = time.perf_counter(), await self.caller.act("last")
            async with asyncio.timeout(120):
                while (await self.caller.ask("GET", f"/{last['id']}/evidence"))["behind"]:
                    pass
            return time.perf_counter() - began
