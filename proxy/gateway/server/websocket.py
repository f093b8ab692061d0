"""Relays a WebSocket, message by message."""

import asyncio
import contextlib

import aiohttp
from aiohttp import web

from proxy.gateway.routing import Target
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.services import Services
from proxy.gateway.upstream.client import explain, url_for
from proxy.gateway.upstream.headers import for_engine
from proxy.wire.failure import engine_failure

REFUSED = "websocket_refused"

_HANDSHAKE = ("Sec-WebSocket-Key", "Sec-WebSocket-Version", "Sec-WebSocket-Extensions", "Sec-WebSocket-Protocol")
_UNSENDABLE_CLOSE_CODES = (None, 1005, 1006, 1015)

Socket = web.WebSocketResponse | aiohttp.ClientWebSocketResponse


async def relay_websocket(context: RequestContext, target: Target, services: Services) -> web.StreamResponse:
    request = context.request
    base = await target.base_url()
    limit = context.settings.limits.request_bytes
    offered = [name.strip() for name in request.headers.get("Sec-WebSocket-Protocol", "").split(",") if name.strip()]
    headers = for_engine(request, target, *_HANDSHAKE, passes_key=context.passes_key)
    try:
        async with asyncio.timeout(context.settings.timeouts.idle):
            engine = await services.upstream.unpooled.ws_connect(
                url_for(base, request), headers=headers, protocols=offered, max_msg_size=limit, **target.options
            )
    except aiohttp.WSServerHandshakeError as refusal:
        status = refusal.status if refusal.status >= 400 else 502
        raise engine_failure(
            REFUSED, f"The engine refused the WebSocket with status {refusal.status}.", status
        ) from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise explain(error, base, request) from None
    client = web.WebSocketResponse(protocols=[engine.protocol] if engine.protocol else (), max_msg_size=limit)
    async with engine:
        await client.prepare(request)
        context.response = client
        await asyncio.gather(_pump(client, engine), _pump(engine, client))
    return client


async def _pump(source: Socket, sink: Socket) -> None:
    reason = b""
    with contextlib.suppress(ConnectionError):
        while (message := await source.receive()).type in (aiohttp.WSMsgType.TEXT, aiohttp.WSMsgType.BINARY):
            await (sink.send_str(message.data) if isinstance(message.data, str) else sink.send_bytes(message.data))
        reason = (message.extra or "").encode()
    code = source.close_code
    await sink.close(
        code=aiohttp.WSCloseCode.GOING_AWAY if code in _UNSENDABLE_CLOSE_CODES else code or 1000, message=reason
    )
