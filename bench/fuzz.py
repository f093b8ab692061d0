"""Coverage-guided fuzzing of the framer, the JSON mender, the grammars and the protocols' bookkeeping.

    python -m bench.fuzz -max_total_time=60

Any exception, invalid output or dependence on how the input was cut is a failure.
"""

import json
import re
import sys

import atheris

with atheris.instrument_imports(include=["proxy"], enable_loader_override=False):
    from proxy.wire.json_scanner import JsonScanner
    from tests.support import speech, transcripts, vocabulary
    from tests.support.hearing import hear
    from tests.support.offline import exchange_for, meaning, run, say, say_whole

JUNK = [
    b"\n",
    b"\r",
    b"\n\n",
    b"data: ",
    b"event: x\n",
    b'"',
    b"\\",
    b"\\u",
    b"\\ud83d",
    b"\xf0\x9f",
    b"\x01",
    b"{",
    b"}",
    b"NaN",
    b"[DONE]",
]
JSON_BITS = [*'{}[]",: \n\\ubtn0aC/', "\\u00e9", "\\ud83d", "\\ude00", '"C:\\', "true", "\x01"]
WORDS = {model: vocabulary.fragments(model) + vocabulary.PROSE for model in vocabulary.MODELS}


def pick_many(source, choices, most):
    return [source.PickValueInList(choices) for _ in range(source.ConsumeIntInRange(0, most))]


def cut(source, whole):
    size = source.ConsumeIntInRange(1, 9)
    return [whole[at : at + size] for at in range(0, len(whole), size)]


def framer(source):
    endpoint = source.PickValueInList(list(speech.ALL))
    # Junk goes into the text and between JSON's tokens. Inside a key it would only make another valid event.
    pieces = re.findall(rb'"[^"]*"|.', b"".join(speech.events(endpoint, ["ab"])).replace(b'"ab"', b"\0ab\0"), re.S)
    for junk in pick_many(source, JUNK, 3):
        pieces.insert(source.ConsumeIntInRange(0, len(pieces)), junk)
    body = b"".join(pieces).replace(b"\0", b'"')
    sent = run(exchange_for(endpoint), [body])
    hear(endpoint, sent)
    assert hear(endpoint, run(exchange_for(endpoint), cut(source, body))) == hear(endpoint, sent)


def json_mender(source):
    text = '["' + "".join(pick_many(source, JSON_BITS, 20)) + '"]'
    whole = JsonScanner()
    pieces = JsonScanner()
    mended = whole.feed(text) + whole.flush()
    assert (
        "".join(pieces.feed(piece) for piece in cut(source, text) if not (pieces.closed or pieces.broken))
        + pieces.flush()
        == mended
    )
    try:
        json.dumps(json.loads(text), ensure_ascii=False).encode()
    except ValueError:
        return
    assert mended == text


def grammars(source):
    model = source.PickValueInList(vocabulary.MODELS)
    endpoint = source.PickValueInList(list(speech.CHAT_STYLE))
    text = "".join(pick_many(source, WORDS[model], 24))
    at = source.ConsumeIntInRange(0, len(text))
    text = text[:at] + text[at + source.ConsumeIntInRange(0, 3) :]
    fields = {
        "model": model,
        "tools": vocabulary.TOOLS,
        "cut": source.ConsumeBool(),
        "enable_thinking": source.ConsumeBool(),
    }
    answer = say(cut(source, text), endpoint, **fields)
    assert meaning(answer) == meaning(say_whole(text, endpoint, **fields))
    assert all(name == "f" and isinstance(arguments, dict) for name, arguments in answer.calls)


def bookkeeping(source):
    endpoint = source.PickValueInList(list(transcripts.EVENTS))
    events = pick_many(source, transcripts.EVENTS[endpoint], 14)
    hear(endpoint, run(exchange_for(endpoint, tools=vocabulary.TOOLS), [*events, *transcripts.EVENTS[endpoint][-2:]]))


def one_input(data):
    source = atheris.FuzzedDataProvider(data)
    source.PickValueInList([framer, json_mender, grammars, bookkeeping])(source)


if __name__ == "__main__":
    atheris.Setup(sys.argv, one_input)
    atheris.Fuzz()
