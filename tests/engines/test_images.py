import base64
import struct
import zlib

import pytest

from tests.support import real_engines as real
from tests.support.agents import run_agent
from tests.support.dubbing import Dubbing
from tests.support.markup import hermes

pytestmark = pytest.mark.engine


def png(colour):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    head = chunk(b"IHDR", struct.pack(">IIBBBBB", 64, 64, 8, 2, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + chunk(b"IDAT", zlib.compress((b"\0" + colour * 64) * 64)) + chunk(b"IEND", b"")


async def test_a_model_that_can_see_sees_a_tools_picture(serve):
    with real.seeing_vllm() as url:
        proxy = await serve(upstream=url)
        for name, colour in (("red", b"\xff\0\0"), ("blue", b"\0\0\xff")):
            source = {"type": "base64", "media_type": "image/png", "data": base64.b64encode(png(colour)).decode()}
            result = {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image", "source": source}]}
            messages = [
                {"role": "user", "content": "Take a picture."},
                {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "camera", "input": {}}]},
                {"role": "user", "content": [result, {"type": "text", "text": "What color is the image?"}]},
            ]
            answer = await proxy.ask("messages", model="default", messages=messages, temperature=0, max_tokens=20)
            assert name in answer.text.lower()


@pytest.mark.agent
async def test_claude_code_goes_on_after_a_picture_that_the_model_cannot_see(tmp_path):
    picture = tmp_path / "work" / "a.png"
    picture.parent.mkdir()
    picture.write_bytes(png(b"\xff\0\0"))

    def script(chat):
        return "All done." if "can't see images" in str(chat["messages"]) else hermes("Read", file_path=str(picture))

    with real.llama_server("tiny", "-c", "65536") as url:
        engine = await Dubbing(url, script).start()
        status, out, errors = await run_agent(
            "claude", tmp_path, "Look.", ["--upstream", engine.url], ["--max-turns=3"]
        )
        await engine.stop()
    assert status == 0, out + errors
    assert "All done." in out
