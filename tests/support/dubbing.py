"""Stands before a real engine, which reads each prompt, and puts scripted words in place of the model's."""

import json

import aiohttp
from aiohttp import web

from tests.support.fake_engine import FakeEngine


class Dubbing(FakeEngine):
    """`script` is a function of the request, and returns what the model says."""

    def __init__(self, engine_url, script):
        super().__init__()
        self.prompt_tokens = []
        self._engine_url = engine_url
        self._script = script
        self.otherwise = self._pass_on
        self.generate = self._generate

    async def _send(self, received, **body):
        headers = {"Content-Type": "application/json"}
        async with aiohttp.request(
            received.method, self._engine_url + received.path, headers=headers, **body
        ) as answer:
            return web.Response(status=answer.status, body=await answer.read(), content_type=answer.content_type)

    async def _pass_on(self, request, received):
        """As it comes, so that the engine notices a hang-up."""
        options = {"data": received.body or None, "headers": {"Content-Type": "application/json"}}
        async with aiohttp.request(received.method, self._engine_url + received.path, **options) as answer:
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
            return response

    async def _generate(self, request, received):
        asked = received.json
        options = asked.get("options", {})
        if not asked.get("messages") or 1 in (asked.get("max_tokens"), options.get("num_predict")):
            return await self._pass_on(request, received)
        one_token = {"stream": False, "stream_options": None, "max_tokens": 1, "options": options | {"num_predict": 1}}
        read = await self._send(received, json=asked | one_token)
        if read.status != 200:
            return read
        counts = json.loads(read.body)
        self.prompt_tokens.append(counts.get("prompt_eval_count") or counts["usage"]["prompt_tokens"])
        return await self.say(request, received, self._script(asked))
