"""What can happen to a ledger, to its clock and to Kafka. Each fault also ends."""

import asyncio

from tests.simulation.node import Node

SESSION_SECONDS = 0.5  # before the group gives up on a member


async def make_trouble(world):
    fault = world.random.choice([crash, crash, freeze, freeze, leave, jump, outage, redeliver])
    place = world.random.randrange(len(world.nodes))
    if not getattr(node := world.nodes[place], "troubled", False):
        node.troubled = True
        world.count(fault.__name__)
        await fault(world, node, place)
        node.troubled = False


async def at_some_await(world, process, strike):
    struck = asyncio.Event()
    process.trap, process.steps_to_trap = lambda: (strike(), struck.set()), world.random.randrange(40)
    await struck.wait()


async def drop_from_group(world, node):
    await asyncio.sleep(SESSION_SECONDS)
    node.in_group = False
    world.group.rebalance()


async def crash(world, node, place):
    await at_some_await(world, node.process, node.process.kill)
    await drop_from_group(world, node)
    await asyncio.sleep(world.random.random())
    world.nodes[place] = Node(world, node.disks if world.random.random() < 0.8 else {})


async def freeze(world, node, _):
    await at_some_await(world, node.process, node.process.freeze)
    await drop_from_group(world, node)
    await asyncio.sleep(world.random.uniform(0, 6))
    node.process.thaw()
    await asyncio.sleep(world.random.random())
    node.in_group = True
    world.group.rebalance()


async def leave(world, node, place):
    """As on SIGTERM."""

    async def in_good_order():
        node.in_group = False
        await node.ledger.revoke()
        world.group.rebalance()
        await node.ledger.dispatcher.drain()

    await asyncio.wait([node.process.start(in_good_order())], timeout=8)
    node.process.kill()
    world.nodes[place] = Node(world, node.disks)


async def jump(world, node, _):
    node.process.skew += world.random.choice([-1, 1]) * world.random.choice([0.5, 3, 30])


async def outage(world, *_):
    world.kafka.down = True
    await asyncio.sleep(world.random.uniform(0, 2))
    world.kafka.down = False


async def redeliver(world, *_):
    world.group.committed.clear()
    world.group.rebalance()
