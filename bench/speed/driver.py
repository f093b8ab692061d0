"""Plays the engine and the clients for one load."""

import asyncio
import json
import re
import statistics
import time
from collections import deque

from bench import raw_http
from proxy.protocols.apis import APIS
from tests.support import speech
from tests.support.hearing import hear


class Driver:
    async def start(self):
        self._server = await asyncio.start_server(self._engine, "127.0.0.1", 0, backlog=4096, limit=1 << 24)
        self.port = self._server.sockets[0].getsockname()[1]

    async def measure(self, load, contender):
        """Return CPU microseconds per unit, and the median delay of a paced token in milliseconds."""
        self._load = load
        self._chunks = list(map(raw_http.chunk, filter(None, load.writes)))
        self._sent_at = {}
        self._delays = []
        self._writes = [b"".join(self._chunks)] if load.endpoint else self._chunks
        self._continued = await self._store_history(load, contender) if load.stored_turns else {}
        before = contender.cpu_seconds()
        bodies = await asyncio.gather(*(self._client(number, contender) for number in range(load.clients)))
        cost = (contender.cpu_seconds() - before) * 1e6 / (load.clients * load.rounds * load.units)
        self._check(bodies[0], contender)
        return cost, statistics.median(self._delays) * 1e3 if self._delays else None

    async def _store_history(self, load, contender):
        """Turn by turn, as a client would have."""
        continued = {}
        reader, writer = await asyncio.open_connection("127.0.0.1", contender.port, limit=1 << 22)
        for items in load.stored_turns:
            body = speech.dump(load.request | continued | {"input": items})
            writer.write(raw_http.request_bytes("POST", APIS[load.endpoint].path, body))
            continued = {"previous_response_id": json.loads((await raw_http.read_response(reader, None))[1])["id"]}
        writer.close()
        return continued

    def _check(self, body, contender):
        load = self._load
        if load.endpoint and contender.name in ("wiremend", "baseline") and not load.path:
            answer = hear(load.endpoint, body, load.request["stream"])
            assert answer.finish == ("tool_calls" if re.search("markup|arguments", load.name) else "stop"), load.name
            assert len(answer.text + answer.reasoning + str(answer.raw_calls)) > load.units
        elif contender.name == "LiteLLM" or load.path:
            assert b"river" in body, body[:300]
        else:
            assert len(body) > sum(map(len, load.writes)) / 3, (contender.name, load.name, body[:300])

    async def _client(self, number, contender):
        load = self._load
        if load.endpoint:
            request = load.request | self._continued | ({"model": contender.model} if contender.model else {})
            body = speech.dump(request).replace(b'"Hello"', b'"client %d"' % number)
            sent = raw_http.request_bytes("POST", contender.prefix + (load.path or APIS[load.endpoint].path), body)
        else:
            sent = raw_http.request_bytes("GET", "/download", b"")
        pending = self._sent_at[number] = deque()

        def note_delay(data):
            for _ in range(min(len(pending), data.count(b" river"))):
                self._delays.append(time.perf_counter() - pending.popleft())

        reader, writer = await asyncio.open_connection("127.0.0.1", contender.port, limit=1 << 22)
        for _ in range(load.rounds):
            writer.write(sent)
            status, body = await raw_http.read_response(reader, note_delay if load.name == "paced: chat" else None)
            assert status == 200, body
            if load.stored_turns:
                previous = request["previous_response_id"]
                request["previous_response_id"] = json.loads(body)["id"]
                sent = sent.replace(previous.encode(), request["previous_response_id"].encode())
        writer.close()
        return body

    async def _engine(self, reader, writer):
        try:
            while True:
                head, body = await raw_http.read_request(reader)
                if head.startswith(b"GET") and b"/download" not in head:
                    writer.write(raw_http.NOT_FOUND)
                elif self._load.unit == "request":
                    writer.write(raw_http.WHOLE % (len(self._load.writes[0]), self._load.writes[0]))
                else:
                    await self._stream(writer, body)
        except (EOFError, ConnectionError, asyncio.CancelledError):
            writer.close()

    async def _stream(self, writer, body):
        load = self._load
        writer.write(
            raw_http.STREAM_HEAD
            % speech.content_type("chat" if "translated" in load.name else load.endpoint or "chat").encode()
        )
        if load.rate:
            number = int(re.search(rb"client (\d+)", body)[1])
            first = time.perf_counter() + number / load.clients / load.rate
            for place, data in enumerate(self._chunks):
                await asyncio.sleep(first + place / load.rate - time.perf_counter())
                if b" river" in data:
                    self._sent_at[number].append(time.perf_counter())
                writer.write(data)
        else:
            for data in self._writes:
                writer.write(data)
                await writer.drain()
        writer.write(raw_http.LAST_CHUNK)
