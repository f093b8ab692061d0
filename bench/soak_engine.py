"""The soak's engine: python -m bench.soak_engine PORT. It passes for llama-server, and the request says what to do."""

import asyncio
import json
import sys

import uvloop

from bench import raw_http
from proxy.protocols.apis import api_at
from tests.support import speech

PROPS = json.dumps({"default_generation_settings": {}, "model_path": "qwen3.gguf"}).encode()


def tokens_for(number, begun=""):
    """Return the tokens that follow `begun`."""
    tokens = [f"n{number}", " a <", " b é", " c.<|im_", "start|>D.", "<|im_end|>"]
    return next(tokens[at:] for at in range(len(tokens) + 1) if "".join(tokens[:at]) == begun)


def expected_for(number):
    return f"n{number} a < b é c.D."


def text_so_far(request):
    if "prompt" in request:
        return request["prompt"].removeprefix("Hello")
    last = request.get("messages", [{}])[-1]
    return last["content"] if last.get("role") == "assistant" else ""


async def answer(reader, writer):
    try:
        while True:
            head, body = await raw_http.read_request(reader)
            if b'"plan"' not in body:
                writer.write(raw_http.WHOLE % (len(PROPS), PROPS) if b" /props " in head else raw_http.NOT_FOUND)
                continue
            endpoint = api_at(head.split()[1].decode()).name
            request = json.loads(body)
            number, quirk, pause = request["plan"]
            tokens = tokens_for(number, text_so_far(request))
            if not request["stream"]:
                await asyncio.sleep(3600 if quirk == "stall" else pause)
                whole = speech.whole(endpoint, "".join(tokens))
                writer.write(raw_http.WHOLE % (len(whole), whole))
                continue
            writer.write(raw_http.STREAM_HEAD % speech.content_type(endpoint).encode())
            for place, event in enumerate(filter(None, speech.events(endpoint, tokens))):
                if place == min(3, len(tokens)) and quirk == "break":
                    raise ConnectionError
                await asyncio.sleep(3600 if place == 3 and quirk == "stall" else pause)
                if writer.is_closing():
                    return
                writer.write(raw_http.chunk(event))
            writer.write(raw_http.LAST_CHUNK)
    except (EOFError, ConnectionError):
        writer.close()


async def main(port):
    async with await asyncio.start_server(answer, "127.0.0.1", port, backlog=8192) as server:
        await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
