"""Reads a response as a strict client would, and asserts that it is valid on the way."""

import json
from dataclasses import dataclass, field

# Each protocol's own words, and no other's.
_CHAT_WORDS = {word: word for word in ("stop", "length", "tool_calls", "content_filter", "function_call")}
_MESSAGES_WORDS = {"end_turn": "stop", "stop_sequence": "stop", "max_tokens": "length", "tool_use": "tool_calls"}
_MESSAGES_WORDS |= {word: word for word in ("refusal", "pause_turn")}
_RESPONSES_WORDS = {"completed": "stop", "incomplete": "length", "queued": "queued"}
_OLLAMA_WORDS = {word: word for word in ("stop", "length", "load", "unload")}
_LLAMACPP_WORDS = {"eos": "stop", "word": "stop", "limit": "length"}


@dataclass
class Answer:
    text: str = ""
    reasoning: str = ""
    raw_calls: list = field(default_factory=list)  # [name, arguments as text]
    finish: str | None = None
    error: str | None = None
    ids: list = field(default_factory=list, compare=False)
    usage: tuple | None = field(default=None, compare=False)  # tokens in, with cached ones, and out
    response_ids: set = field(default_factory=set, compare=False)

    @property
    def calls(self):
        return [(name, json.loads(arguments)) for name, arguments in self.raw_calls]

    def open_call(self, call_id, name):
        assert name
        assert call_id
        assert call_id not in self.ids
        self.ids.append(call_id)
        self.raw_calls.append([name, ""])

    def finish_with(self, word, words):
        assert self.finish is None, "two finish reasons"
        self.finish = words[word]
        if self.finish == "stop" and self.raw_calls and "tool_calls" not in words.values():
            self.finish = "tool_calls"


def load(text):
    def refuse(word):
        raise AssertionError(f"{word} is not JSON")

    value = json.loads(text, parse_constant=refuse)
    json.dumps(value, ensure_ascii=False).encode()
    return value


def sse_events(body):
    *blocks, rest = body.decode().replace("\r\n", "\n").replace("\r", "\n").split("\n\n")
    assert not rest.strip(), f"an unfinished event: {rest!r}"
    for block in blocks:
        fields = [line.partition(":")[::2] for line in block.split("\n") if line and not line.startswith(":")]
        assert {key for key, _ in fields} <= {"event", "data", "id", "retry"}
        if data := "\n".join(value for key, value in fields if key == "data").strip():
            yield next((value.strip() for key, value in reversed(fields) if key == "event"), None), data


def hear(endpoint, body, stream=True, choice=0):
    if endpoint.startswith("ollama"):
        return _ollama([load(line) for line in (body.decode().splitlines() if stream else [body])])
    value = load(body) if not stream or body.startswith(b"{") else {}
    if value.get("error"):
        assert (value.get("type") == "error") == (endpoint == "messages")
        return Answer(error=value["error"]["message"])
    if endpoint in ("messages", "responses"):
        reader = _messages if endpoint == "messages" else _responses
        return reader(_named(body), None) if stream else reader(None, load(body))
    data = [data for _, data in sse_events(body)] if stream else [body]
    if endpoint == "llamacpp":
        return _llamacpp(map(load, data))
    return _chat(data, stream)[choice]


def _named(body):
    values = []
    for name, data in sse_events(body):
        values.append(load(data))
        assert name == values[-1]["type"]
    return [value for value in values if value["type"] not in ("ping", "keepalive")]


def _chat(data, stream):
    answers = {}
    chunks = data[:-1] if data[-1] == "[DONE]" else data
    key = "delta" if stream else "message"
    for chunk in map(load, chunks):
        if "error" in chunk:
            answers.setdefault(0, Answer()).error = chunk["error"]["message"]
            return answers
        for choice in chunk["choices"]:
            delta = {"content": choice["text"]} if "text" in choice else choice[key]
            assert "text" in choice or delta.get("role") == (None if choice["index"] in answers else "assistant")
            answer = answers.setdefault(choice["index"], Answer())
            assert not (answer.finish and any(delta.values())), "a delta after the finish"
            answer.text += delta.get("content") or ""
            answer.reasoning += delta.get("reasoning_content") or delta.get("reasoning") or ""
            for place, call in enumerate(delta.get("tool_calls") or []):
                index = call["index"] if stream else place
                if index == len(answer.raw_calls):
                    assert call["type"] == "function"
                    answer.open_call(call["id"], call["function"]["name"])
                else:
                    assert not (call.get("id") or call["function"].get("name"))
                answer.raw_calls[index][1] += call["function"].get("arguments") or ""
            if choice.get("finish_reason") is not None:
                answer.finish_with(choice["finish_reason"], _CHAT_WORDS)
        if chunk.get("usage"):
            answers[0].usage = chunk["usage"]["prompt_tokens"], chunk["usage"]["completion_tokens"]
        if answers.get(0) and "id" in chunk:
            answers[0].response_ids.add(chunk["id"])
    assert data[-1] == "[DONE]" or not stream
    assert all(answer.finish for answer in answers.values())
    return answers


def _llamacpp(chunks):
    answer = Answer()
    for chunk in chunks:
        assert not answer.finish
        if "error" in chunk:
            answer.error = chunk["error"]["message"]
            return answer
        answer.text += chunk["content"]
        if chunk["stop"]:
            answer.finish_with(chunk["stop_type"], _LLAMACPP_WORDS)
    assert answer.finish
    return answer


def _ollama(lines):
    answer = Answer()
    for line in lines:
        assert not answer.finish
        if "error" in line:
            answer.error = str.strip(line["error"])
            return answer
        said = line.get("message", line)
        assert "response" in line or said["role"] == "assistant"
        answer.text += said["content" if "message" in line else "response"]
        answer.reasoning += said.get("thinking") or ""
        for function in (call["function"] for call in said.get("tool_calls") or []):
            answer.raw_calls.append([function["name"], json.dumps(dict(function["arguments"]))])
        if line["done"]:
            answer.finish_with(line["done_reason"], _OLLAMA_WORDS)
            answer.usage = line.get("prompt_eval_count"), line.get("eval_count")
    assert answer.finish
    return answer


def _messages(events, message):
    error = None
    open_blocks = set()
    for place, event in enumerate(events or ()):
        kind = event["type"]
        if kind == "error":
            error = event["error"]["message"]
            break
        assert (place == 0) == (kind == "message_start")
        assert (place == len(events) - 1) == (kind == "message_stop")
        if kind == "message_start":
            message = event["message"]
            assert message["role"] == "assistant"
            assert message["content"] == []
            assert "input_tokens" in message["usage"]
        elif kind == "content_block_start":
            assert event["index"] == len(message["content"])
            message["content"].append(event["content_block"])
            open_blocks.add(event["index"])
        elif kind == "content_block_delta":
            assert event["index"] in open_blocks
            block = message["content"][event["index"]]
            delta = event["delta"]
            for key, owner in (("text", "text"), ("thinking", "thinking"), ("partial_json", "tool_use")):
                if key in delta:
                    assert block["type"].endswith(owner)
                    block[key] = block.get(key, "") + delta[key]
        elif kind == "content_block_stop":
            open_blocks.remove(event["index"])
        elif kind == "message_delta":
            assert not open_blocks
            assert "output_tokens" in event["usage"]
            message |= event["delta"] | {"usage": message["usage"] | event["usage"]}
    answer = Answer(error=error)
    blocks = message["content"] if message else []
    for block in blocks:
        answer.text += block.get("text", "")
        answer.reasoning += block.get("thinking", "")
        if block["type"] == "tool_use":
            answer.open_call(block["id"], block["name"])
            answer.raw_calls[-1][1] = block.get("partial_json") or json.dumps(dict(block["input"]))
    if not error:
        answer.finish_with(message["stop_reason"], _MESSAGES_WORDS)
        usage = message["usage"]
        answer.usage = usage["input_tokens"] + (usage.get("cache_read_input_tokens") or 0), usage["output_tokens"]
    return answer


def _item_text(item):
    parts = (item.get("summary") or []) + (item.get("content") or [])
    arguments = item["arguments"] if item["type"] == "function_call" else item.get("input", "")
    return arguments + "".join(part.get("text", "") for part in parts)


def _responses(events, response):
    error = None
    items = []
    parts = {}
    closed = {}
    numbers = [event["sequence_number"] for event in events or ()]
    assert numbers == sorted(set(numbers))
    for place, event in enumerate(events or ()):
        kind = event["type"].removeprefix("response.")
        if kind == "error":
            assert [later["type"] for later in events[place + 1 :]] == ["response.failed"]
            error = event["error"]["message"]
            response = events[-1]["response"]
            break
        assert (place == 0) == (kind == "created")
        assert (place == len(events) - 1) == (kind in ("completed", "incomplete"))
        if "response" in event:
            response = event["response"]
            continue
        index = event["output_index"]
        if kind == "output_item.added":
            assert index == len(items)
            assert _item_text(event["item"]) == ""
            items.append(event["item"])
        assert index not in closed
        assert items[index]["id"] == (event.get("item_id") or event["item"]["id"])
        key = index, "summary_index" not in event, event.get("content_index", event.get("summary_index", -1))
        if kind.endswith("part.added") or (kind == "output_item.added" and event["item"]["type"].endswith("_call")):
            parts[key] = ""
        elif kind.endswith(".delta"):
            parts[key] += event["delta"]
        elif kind == "output_item.done":
            closed[index] = _item_text(event["item"])
            assert closed[index] == "".join(text for at, text in sorted(parts.items()) if at[0] == index)
        elif kind.endswith(".done"):
            assert event.get("part", event).get("text", event.get("arguments", event.get("input", ""))) == parts.get(
                key, ""
            )
    if events and not error:
        assert [_item_text(item) for item in response["output"]] == [closed[index] for index in range(len(items))]
        assert [item.get("call_id") for item in response["output"]] == [item.get("call_id") for item in items]
    answer = Answer(error=error)
    for item in response["output"]:
        if item["type"] == "function_call":
            answer.open_call(item["call_id"], item["name"])
            answer.raw_calls[-1][1] = item["arguments"]
        elif item["type"] == "reasoning":
            answer.reasoning += _item_text(item)
        elif item["type"] == "message":
            answer.text += _item_text(item)
    if not error:
        answer.finish_with(response["status"], _RESPONSES_WORDS)
        answer.usage = response.get("usage") and (response["usage"]["input_tokens"], response["usage"]["output_tokens"])
    answer.response_ids = {event["response"].get("id") for event in events or () if "response" in event}
    return answer
