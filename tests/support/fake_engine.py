"""An engine on a real socket that does what a test scripts."""

import json
from dataclasses import dataclass

from aiohttp import web
from multidict import CIMultiDictProxy

from proxy.protocols.apis import api_at, normal_path
from tests.support import speech


@dataclass
class Received:
    method: str
    path: str
    headers: CIMultiDictProxy
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class FakeEngine:
    """`generate` answers the generation endpoints; `paths` answers others, with a handler or a JSON value."""

    def __init__(self):
        self.received = []
        self.paths = {}
        self.otherwise = None  # answers the paths that nothing else does
        self.is_chat_only = False
        self.says("Hello there.")

    @property
    def generations(self):
        return [one for one in self.received if one.method == "POST" and api_at(normal_path(one.path))]

    @property
    def chats(self):
        return [one.json for one in self.received if one.path == "/v1/chat/completions"]

    def says(self, *texts):
        """Answer with each of `texts` in turn, and then keep to the last."""
        queue = list(texts)

        async def generate(request, received):
            return await self.say(request, received, queue.pop(0) if queue[1:] else queue[0])

        self.generate = generate

    async def say(self, request, received, text):
        endpoint = api_at(normal_path(received.path)).name
        if b'"stream":true' not in received.body.replace(b" ", b""):
            return web.Response(body=speech.whole(endpoint, text), content_type="application/json")
        tokens = [text[at : at + 3] for at in range(0, len(text), 3)]
        return await stream(request, *speech.events(endpoint, tokens), content_type=speech.content_type(endpoint))

    async def start(self, port=0, ssl_context=None):
        server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False, max_field_size=1 << 16)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", port, ssl_context=ssl_context).start()
        self.port = self._runner.addresses[0][1]
        scheme = "https" if ssl_context else "http"
        self.url = f"{scheme}://127.0.0.1:{self.port}"
        return self

    async def stop(self):
        await self._runner.cleanup()

    async def _handle(self, request):
        is_socket = request.headers.get("Upgrade") == "websocket"
        received = Received(
            request.method, request.raw_path, request.headers, b"" if is_socket else await request.content.read()
        )
        self.received.append(received)
        answer = self.paths.get(request.path)
        is_served = not self.is_chat_only or request.path == "/v1/chat/completions"
        if answer is None and is_served and self.generations[-1:] == [received]:
            answer = self.generate
        if answer is None:
            answer = self.otherwise
        if answer is None:
            return web.json_response({"error": {"message": "not found"}}, status=404)
        return await answer(request, received) if callable(answer) else web.json_response(answer)


async def stream(request, *writes, content_type="text/event-stream"):
    response = web.StreamResponse(headers={"Content-Type": content_type})
    await response.prepare(request)
    for data in writes:
        await response.write(data)
    return response
