"""Runs the core without sockets."""

import json
from dataclasses import dataclass, field

from proxy.backends.engine_info import EngineInfo
from proxy.config.loader import built_in_catalog
from proxy.config.profiles import build_profile
from proxy.config.settings import Limits, Rule
from proxy.exchange.attempt import Attempt
from proxy.exchange.exchange import Exchange
from proxy.protocols.apis import APIS
from tests.support import speech
from tests.support.hearing import hear

TRANSLATED = {"protocol": "chat"}


def exchange_for(endpoint="chat", rule=None, info=None, profile=None, engine=None, status=200, request=None, **fields):
    """Return an exchange whose first response has begun. It asks the engine once, unless its rule gives `retries`."""
    request = request or speech.request(endpoint, **fields)
    rule = Rule.model_validate({"match": "*", "retries": 0} | (rule or {}))
    exchange = Exchange(APIS[endpoint], request, speech.dump(request))
    exchange.start(
        profile or build_profile(built_in_catalog(), rule, request["model"], info, Limits()), engine or EngineInfo()
    )
    if status and exchange.step:
        exchange.begin(status)
    return exchange


def run(exchange, reads, intact=True):
    """Return the client's bytes. If the engine is asked again, it says the same."""
    sent = []
    while step := exchange.step:
        if not isinstance(step, Attempt):
            sent.append(exchange.answer_question({}))
            continue
        if not step.status:
            exchange.begin(200)
        sent += [exchange.feed(data) for data in reads if exchange.step is step]
        if exchange.step is step:
            sent.append(exchange.close(intact=intact))
    return exchange.reply.whole.body if exchange.reply.whole else b"".join(sent)


class Talk:
    """An exchange with an engine that gives each of `responses` in turn, and then keeps to the last.

    A response is a text for the model to say, a body, `(status, body)`, `Broken(body)`, or a function of the request.
    """

    def __init__(self, *responses, endpoint="chat", rule=None, questions=None, check=True, **fields):
        exchange = self.exchange = exchange_for(endpoint, {"retries": 2} | (rule or {}), status=0, **fields)
        self.requests = []
        self.endpoints = []
        sent = []
        while step := exchange.step:
            if not isinstance(step, Attempt):
                sent.append(exchange.answer_question(questions(*step[:2]) if questions and len(step) > 1 else {}))
                continue
            self.requests.append(json.loads(step.request.body))
            self.endpoints.append(step.request.api.name)
            status, body = _spelled(responses[min(len(self.requests), len(responses)) - 1], step.request)
            exchange.begin(status)
            sent.append(exchange.feed(body))
            if exchange.step is step:
                sent.append(exchange.close(intact=not isinstance(body, Broken)))
        whole = exchange.reply.whole
        self.status = whole.status if whole else 200
        self.body = whole.body if whole else b"".join(sent)
        self.answer = hear(endpoint, self.body, stream=whole is None) if check else None
        self.repairs = set(exchange.tally)


def _spelled(response, request):
    """Return the status and the bytes of one of a `Talk`'s responses."""
    if callable(response):
        response = response(json.loads(request.body))
    if type(response) is not tuple:
        response = 200, response
    status, body = response
    if isinstance(body, dict):
        return status, speech.dump(body)
    if not isinstance(body, str):
        return status, body
    if not request.streams:
        return status, speech.whole(request.api.name, body)
    tokens = [body[at : at + 4] for at in range(0, len(body), 4)]
    return status, b"".join(speech.events(request.api.name, tokens))


class Broken(bytes):
    """A body after which the connection breaks."""


def mend(body, endpoint="chat", choice=0, **fields):
    """Mend a stream in one read and byte by byte, which must agree."""
    answers = [
        hear(endpoint, run(exchange_for(endpoint, **fields), reads), choice=choice) for reads in ([body], _each(body))
    ]
    assert answers[0] == answers[1]
    return answers[0]


def say(pieces, endpoint="chat", cut=False, **fields):
    exchange = exchange_for(endpoint, **fields)
    return hear(endpoint, run(exchange, speech.events(exchange.step.request.api.name, pieces, cut)))


def say_whole(text, endpoint="chat", cut=False, **fields):
    exchange = exchange_for(endpoint, stream=False, **fields)
    return hear(endpoint, run(exchange, [speech.whole(exchange.step.request.api.name, text, cut)]), stream=False)


def mend_whole(body, endpoint="chat", **fields):
    return hear(endpoint, run(exchange_for(endpoint, stream=False, **fields), [body]), stream=False)


@dataclass
class Meaning:
    """What an answer says in any protocol. Where two differ, pytest names the field."""

    text: str = ""
    reasoning: str = ""
    calls: list = field(default_factory=list)
    finish: str | None = "stop"
    error: str | None = None


def meaning(answer):
    return Meaning(answer.text, answer.reasoning, answer.calls, answer.finish, answer.error)


def says(text, endpoints=speech.CHAT_STYLE, **fields):
    """Return the answer to `text`, which must be the same on each endpoint, whole, by character and not streamed."""
    first = say([text], endpoints[0], **fields)
    for endpoint in endpoints:
        assert meaning(say([text], endpoint, **fields)) == meaning(first), f"{endpoint}, in one event"
        assert meaning(say(list(text), endpoint, **fields)) == meaning(first), f"{endpoint}, by character"
        assert meaning(say_whole(text, endpoint, **fields)) == meaning(first), f"{endpoint}, not streamed"
    return first


def _each(body):
    return [body[at : at + 1] for at in range(len(body))]


def sent_so_far(pieces, **fields):
    """Return what the client has got of a chat stream that is still running."""
    exchange = exchange_for(**fields)
    deltas = [piece if isinstance(piece, dict) else {"content": piece} for piece in pieces]
    events = [speech.chat_chunk(delta) for delta in ({"role": "assistant"}, *deltas)]
    sent = b"".join(map(exchange.feed, events))
    return hear("chat", sent + speech.chat_chunk({}, "stop") + speech.DONE)


def spans_of(deltas, **fields):
    """Return each repair with the characters of the engine's text that it acted on."""
    exchange = exchange_for(**fields)
    exchange.tally.spans = []
    run(exchange, [speech.chat_stream(*deltas)])
    keys = {"content": "content", "reasoning": "reasoning_content"}
    texts = {channel: "".join(delta.get(key, "") for delta in deltas) for channel, key in keys.items()}
    return [(span.repair, texts[span.channel][span.start : span.end]) for span in exchange.tally.spans]
