"""A seeded, stateful model of the supervisor: requests come and leave, engines crash, and the rules reload."""

import asyncio
import contextlib
import random

import pytest

from proxy.config.settings import EngineSpec
from proxy.engines import managed
from proxy.engines.presets import LaunchError, Order
from proxy.engines.supervisor import Supervisor
from proxy.wire.failure import Failure


class World:
    """Starting, serving and stopping each take a random number of turns of the loop."""

    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.processes = set()
        self.faults = []
        self.served = 0
        self.supervisor = Supervisor(self.launch, lambda name: None)
        self.reload()

    async def pause(self):
        for _ in range(self.dice.randrange(12)):
            await asyncio.sleep(0)

    def reload(self):
        specs = (EngineSpec(command=[name, str(self.dice.randrange(2)), "${PORT}"], group="gpu") for name in "abc")
        self.supervisor.configure(map(Order, specs))

    async def launch(self, order):
        process = Process(self)
        try:
            await self.pause()
            if self.dice.random() < 0.1:
                raise LaunchError("Out of memory.")
        except BaseException:
            await process.stop()
            raise
        return process

    async def request(self):
        engine = self.dice.choice(list(self.supervisor.engines.values()))
        with contextlib.suppress(Failure):
            async with self.supervisor.lease(engine):
                process = await engine.ready()
                await self.pause()
                self.served += 1
                if process not in self.processes and not process.has_crashed:
                    self.faults.append("an engine was stopped under a request")


class Process:
    def __init__(self, world):
        self._world = world
        self.has_crashed = False
        world.faults += ["two engines ran at once"] * len(world.processes)
        world.processes.add(self)

    async def watch(self, seconds):
        await asyncio.sleep(0)
        return "crashed" if self.has_crashed else None

    async def stop(self):
        exiting = asyncio.create_task(self._world.pause())
        while not exiting.done():  # like a real one, it takes its time even if the waiter is cancelled
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait([exiting])
        self._world.processes.discard(self)


@pytest.mark.parametrize("seed", range(40))
async def test_one_engine_runs_at_a_time_and_every_request_ends(seed, monkeypatch):
    monkeypatch.setattr(managed, "_FIRST_BACK_OFF", 0)
    world = World(seed)
    requests = []
    for action in world.dice.choices(["request", "leave", "crash", "reload"], [10, 4, 1, 1], k=150):
        if action == "request":
            requests.append(asyncio.create_task(world.request()))
        elif action == "leave" and (waiting := [request for request in requests if not request.done()]):
            world.dice.choice(waiting).cancel()
        elif action == "crash":
            for process in world.processes:
                process.has_crashed = True
        elif action == "reload":
            world.reload()
        await world.pause()
    _, hanging = await asyncio.wait(requests, timeout=5)
    await world.supervisor.close()
    assert hanging == set()
    assert world.faults == []
    assert world.processes == set()
    assert world.served > 10
    assert not [request.exception() for request in requests if not request.cancelled() and request.exception()]
