"""One process of the real ledger, gateway and dispatcher, wired to the simulated world."""

import asyncio

from counterfoil.dispatcher.dispatcher import Dispatcher
from counterfoil.gateway.gateway import Gateway
from counterfoil.ledger.cache import Cache
from counterfoil.ledger.intake import Intake
from counterfoil.ledger.keeper import Keeper
from counterfoil.ledger.router import Router
from counterfoil.ledger.service import Ledger
from counterfoil.ledger.site import Site
from tests.simulation.kafka import Post
from tests.simulation.target import Transport


class Disk(Cache):
    """It outlives its process."""

    def close(self):
        pass


class Node:
    def __init__(self, world, disks):
        self.world, self.disks, self.process = world, disks, world.new_process()
        name = f"node{len(world.processes)}"
        self.keeper = Keeper(world.kafka, world.ledger, world.keys, self.process)
        post = Post(name, world.kafka, self.keeper)
        self.router = Router(name, self.keeper, post)
        dispatcher = Dispatcher(Transport(world.target, self.process), {}, self.process)
        self.ledger = Ledger(Site(name, self.keeper, dispatcher, self._open_cache), self.router)
        self.intake, self.gateway = Intake(self.router, post), Gateway(self.router, None, None)
        self.assignments, self.mail, self.in_group = asyncio.Queue(), asyncio.Event(), True
        for service in self.ledger.run(), self.keeper.follow(), world.group.take_part(self):
            self.process.start(service).add_done_callback(world.must_not_end)
        world.group.members.append(self)
        world.group.rebalance()

    def _open_cache(self, number):
        if number not in self.disks:
            self.disks[number] = Disk(":memory:", self.world.ledger.ledger)
            self.world.disks.append(self.disks[number])
        return self.disks[number]

    @property
    def is_up(self):
        return self.process.died_at is None
