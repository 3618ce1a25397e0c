"""The processes of a run: every service apart on Kafka, or `up` on the embedded log."""

import asyncio
import os
import subprocess
from contextlib import suppress
from secrets import token_hex

import aiohttp
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.errors import KafkaError

from counterfoil.demo.process import COUNTERFOIL
from counterfoil.local_kafka import Broker
from counterfoil.local_kafka.properties import quorum
from counterfoil.log.embedded import EmbeddedLog
from counterfoil.log.kafka import Cluster, KafkaLog
from counterfoil_projections.folding import PROJECTORS
from tests.faults.network import Network
from tests.support.programs import free_port

PATIENCE_SECONDS = 90


async def eventually(look, what):
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not (found := await look()):
                await asyncio.sleep(0.1)
    except TimeoutError:
        raise AssertionError(f"waited {PATIENCE_SECONDS} s for {what}") from None
    return found


class Service:
    def __init__(self, output, secret, *arguments):
        self.output, self.env, port = output, os.environ | {"COUNTERFOIL_SECRET": secret}, free_port()
        self.command, self.url = [*COUNTERFOIL, *map(str, arguments), "--port", str(port)], f"http://127.0.0.1:{port}"
        self.process = None

    @property
    def pid(self):
        return self.process.pid

    async def start(self):
        with self.output.open("ab") as output:
            self.process = subprocess.Popen(self.command, stdout=output, stderr=output, env=self.env)
        await self.ready()

    async def ready(self):
        async def is_ready():
            assert self.process.poll() is None, f"{self.output.stem} ended: {self.output.read_text()[-2000:]}"
            with suppress(aiohttp.ClientError):
                async with aiohttp.request("GET", f"{self.url}/readyz") as response:
                    return response.ok

        await eventually(is_ready, f"{self.output.stem} to be ready")

    async def terminate(self):
        self.process.terminate()
        assert await asyncio.to_thread(self.process.wait, PATIENCE_SECONDS) == 0

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Embedded:
    def __init__(self, folder):
        self.folder, self.data = folder, folder / "data"
        where = ["--data", self.data, "--config", folder / "counterfoil.toml"]
        self.services = self.ledgers = self.gateways = [Service(folder / "up.log", token_hex(32), "up", *where)]

    async def start(self, policy):
        (self.folder / "counterfoil.toml").write_text(policy)
        await self.ledgers[0].start()

    def open_log(self):
        return EmbeddedLog(self.data / "log.db")

    def close(self):
        self.ledgers[0].kill()


class OnKafka:
    def __init__(self, folder, brokers=3):
        self.data, self.network, secret = folder / "data", Network(), token_hex(32)
        self.proxies = {free_port(): free_port() for _ in range(brokers)}
        self.cluster = Cluster(",".join(f"127.0.0.1:{port}" for port in self.proxies), "faults")
        self.brokers = []
        for (proxy, port), node in zip(self.proxies.items(), quorum(folder, list(self.proxies.values())), strict=True):
            peers = f"PEERS://127.0.0.1:{free_port()}"
            node["listeners"] += f",{peers}"
            node["listener.security.protocol.map"] += ",PEERS:PLAINTEXT"
            node["advertised.listeners"] = f"PLAINTEXT://127.0.0.1:{proxy},{peers}"
            node["inter.broker.listener.name"] = "PEERS"
            self.brokers.append(Broker(folder / f"broker-{node['node.id']}", port, node))

        def service(name, data=self.data):
            where = ["--data", data, "--kafka", self.cluster.servers, "--prefix", self.cluster.prefix]
            return Service(folder / f"{name}.log", secret, "serve", name.partition("-")[0], *where)

        self.ledgers = [service("ledger-1"), service("ledger-2", folder / "data-2")]
        self.gateways = [service("gateway-1"), service("gateway-2")]
        self.projectors = [service(name) for name in PROJECTORS]
        self.services = self.ledgers + self.gateways + self.projectors

    async def start(self, _):
        for proxy, port in self.proxies.items():
            await self.network.forward(proxy, port)
        await self.start_brokers(self.brokers)
        await self.start_services()

    async def start_services(self):
        await asyncio.gather(*(service.start() for service in self.services))

    async def start_brokers(self, brokers):
        await asyncio.gather(*(asyncio.to_thread(broker.launch) for broker in brokers))
        await asyncio.gather(*(asyncio.to_thread(broker.wait) for broker in brokers))

    async def leaders(self):
        """The broker that leads each partition of the log, once every replica is in sync."""

        async def look():
            admin = AIOKafkaAdminClient(**self.cluster.options)
            try:
                await admin.start()
                (topic,) = await admin.describe_topics([self.cluster.topic("events")])
            except KafkaError:
                return None
            finally:
                await admin.close()
            in_sync = all(len(each["isr"]) == len(self.brokers) for each in topic["partitions"])
            return in_sync and [self.brokers[each["leader"] - 1] for each in topic["partitions"]]

        return await eventually(look, "the replicas to be in sync")

    def open_log(self):
        return KafkaLog(self.cluster)

    def close(self):
        for service in self.services:
            service.kill()
        for broker in self.brokers:
            with suppress(RuntimeError, ProcessLookupError):  # it was never launched, or is dead
                os.kill(broker.pid, 9)
            broker.stop()
        self.network.close()
