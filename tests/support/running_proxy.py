"""The real `wiremend serve`, as a child process."""

import asyncio
import inspect
import os
import re
import shutil
import socket
import sys
import time

import aiohttp
import psutil
import pytest
import yaml

from proxy.protocols.apis import APIS
from tests.support import speech
from tests.support.hearing import hear

WIREMEND = (sys.executable, "-m", "proxy")


async def until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, "it never happened"
        await asyncio.sleep(0.02)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def need_program(name):
    """CI sets REQUIRE_PROGRAMS, so that a failed install can't pass as a skip."""
    return shutil.which(name) or missing(f"{name} is not on PATH")


def missing(reason):
    (pytest.fail if os.environ.get("REQUIRE_PROGRAMS") else pytest.skip)(reason)


async def run_command(*arguments, stdin=None, **options):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *map(str, arguments), stdin=pipe, stdout=pipe, stderr=pipe, **options
    )
    out, errors = await process.communicate(stdin or b"")
    return process.returncode, out.decode(), errors.decode()


class RunningProxy:
    def __init__(self, folder):
        self.config = folder / "wiremend.yaml"
        self._log = folder / "wiremend.log"
        folder.mkdir(exist_ok=True)

    @property
    def log(self):
        return self._log.read_text()

    def configure(self, **settings):
        self.config.write_text(yaml.safe_dump({"listen": "127.0.0.1:0"} | settings))

    async def start(self, *flags, env=None, **settings):
        self.configure(**settings)
        with self._log.open("wb") as log:
            self.process = await asyncio.create_subprocess_exec(
                *WIREMEND, "serve", "--config", self.config, *flags, stderr=log, env=os.environ | (env or {})
            )
        self.session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), auto_decompress=False)
        await until(lambda: "Listening" in self.log or self.process.returncode is not None)
        assert "Listening" in self.log, self.log
        self.url = re.search(r"http://[\d.:]+", self.log.partition("Listening")[2])[0]
        return self

    async def stop(self):
        await self.session.close()
        if self.process.returncode is None:
            self.process.terminate()
        await asyncio.wait_for(self.process.wait(), 40)

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def post(self, endpoint="chat", headers=None, **fields):
        headers = {"Content-Type": "application/json"} | (headers or {})
        return self.session.post(
            self.url + APIS[endpoint].path, data=speech.dump(speech.request(endpoint, **fields)), headers=headers
        )

    async def ask(self, endpoint="chat", **fields):
        async with self.post(endpoint, **fields) as response:
            body = await response.read()
        return hear(endpoint, body, stream=fields.get("stream", True) and response.status == 200)

    async def get(self, path, **options):
        async with self.session.get(self.url + path, **options) as response:
            return response.status, await response.text()


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
