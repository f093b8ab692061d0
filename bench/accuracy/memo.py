"""Stands before an engine, and gives a chat request that it has seen the same answer again.

So each proxy is judged on the very answers that the engine alone gave, and a second run is quick.
"""

import contextlib
import hashlib
import json

import aiohttp
from aiohttp import web


def _key(request):
    """`strict` is sent only to llama-server with no parser, which neither renders it nor acts on it."""
    request.pop("cache_prompt", None)
    for tool in request.get("tools", ()):
        tool["function"].pop("strict", None)
    return hashlib.sha256(json.dumps({"stream": False} | request, sort_keys=True).encode()).hexdigest()


@contextlib.asynccontextmanager
async def memo_of(engine_url, folder):
    folder.mkdir(parents=True, exist_ok=True)

    async def handle(request):
        body = await request.read()
        file = None
        if request.path == "/v1/chat/completions":
            file = folder / _key(json.loads(body))
        if file and file.exists():
            status, content_type, text = json.loads(file.read_text())
        else:
            headers = {"Content-Type": "application/json"}
            async with session.request(
                request.method, engine_url + request.path_qs, data=body or None, headers=headers
            ) as answer:
                status = answer.status
                content_type = answer.content_type
                text = await answer.text()
            if file:
                file.write_text(json.dumps([status, content_type, text]))
        return web.Response(status=status, text=text, content_type=content_type)

    runner = web.ServerRunner(web.Server(handle, access_log=None))
    async with aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(force_close=True), timeout=aiohttp.ClientTimeout()
    ) as session:
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}"
        finally:
            await runner.cleanup()
