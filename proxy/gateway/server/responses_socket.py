"""The WebSocket mode of Responses, for an engine that lacks it. Each message is served as a request of its own."""

from collections.abc import Awaitable, Callable, Mapping

from aiohttp import WSMsgType, web

from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.downstream import Downstream
from proxy.protocols import errors
from proxy.protocols.responses import state
from proxy.protocols.responses.translation import RESOLVED, input_items
from proxy.wire import codec
from proxy.wire.codec import JsonObject, as_object, as_objects, as_text
from proxy.wire.failure import Failure, client_failure
from proxy.wire.request_text import parse_request

_DATA = b"data: "


class SocketDownstream(Downstream):
    """Sends each event of a stream as one message."""

    def __init__(self, context: RequestContext, socket: web.WebSocketResponse) -> None:
        super().__init__(context, "")
        self.last_event = b"{}"
        self._socket = socket
        self._waiting = b""

    def write(self, data: bytes) -> bool:
        self._waiting += data
        self.wrote |= bool(data)
        return bool(data)

    async def start(self, headers: Mapping[str, str]) -> web.StreamResponse:
        self._context.response = self._socket
        await self.catch_up(headers)
        return self._socket

    async def catch_up(self, headers: Mapping[str, str]) -> None:
        lines = self._waiting.split(b"\n")
        self._waiting = b""
        for line in lines:
            if line.startswith(_DATA):
                self._context.response = self._socket
                self.last_event = line.removeprefix(_DATA)
                await self._socket.send_frame(self.last_event, WSMsgType.TEXT)


ServeTurn = Callable[[RequestContext, bytes, Downstream], Awaitable[web.StreamResponse]]


class ResponsesSocket:
    def __init__(self, new_context: Callable[[], RequestContext], serve: ServeTurn) -> None:
        self._new_context = new_context
        self._serve = serve
        self._unstored: dict[str, list[JsonObject]] = {}  # the last response's history, which only this socket has

    async def run(self, context: RequestContext) -> web.StreamResponse:
        socket = web.WebSocketResponse(max_msg_size=context.settings.limits.request_bytes)
        await socket.prepare(context.request)
        context.response = socket
        async for message in socket:
            if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                break
            try:
                await self._answer(socket, message.data.encode() if isinstance(message.data, str) else message.data)
            except Failure as failure:
                await _send_error(socket, failure.status, errors.openai_error(failure))
        return socket

    async def _answer(self, socket: web.WebSocketResponse, message: bytes) -> None:
        request = self._request_in(message)
        context = self._new_context()
        downstream = SocketDownstream(context, socket)
        response = await self._serve(context, codec.dumps(request), downstream)
        if isinstance(response, web.Response):
            body = response.body if isinstance(response.body, bytes) else b"{}"
            await _send_error(socket, response.status, codec.object_in(body.decode(errors="replace")) or {})
            return
        final = as_object(as_object(codec.loads(downstream.last_event)).get("response"))
        exchange = context.record.exchange
        if exchange and not context.record.failure and not final.get("store"):
            history = [*input_items(exchange.request.fields), *as_objects(final.get("output"))]
            self._unstored = {as_text(final.get("id")): history}

    def _request_in(self, message: bytes) -> JsonObject:
        request = as_object(parse_request(message))
        if request.pop("type", None) != "response.create":
            raise client_failure("invalid_request", "A message's `type` must be `response.create`.", place="type")
        request["stream"] = True
        if request.get("generate") is False and not request.get("previous_response_id"):
            return request | {RESOLVED: True}  # it stays with us, whatever the engine
        earlier = self._unstored.pop(as_text(request.get("previous_response_id")), None)
        if earlier is None:
            return request
        given = input_items(request)
        state.check_results(earlier, given)
        return request | {"input": [*earlier, *state.without_repeats(earlier, given)], RESOLVED: True}


async def _send_error(socket: web.WebSocketResponse, status: int, body: JsonObject) -> None:
    await socket.send_str(codec.dumps_text({"type": "error", "status": status, "error": body.get("error")}))
