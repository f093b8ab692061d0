"""Runs the core without sockets."""

from proxy.config.loader import built_in_catalog
from proxy.config.profiles import build_profile
from proxy.config.settings import Limits, Rule
from proxy.protocols.endpoints import ENDPOINTS
from proxy.protocols.mender import Mender
from proxy.protocols.requests import read_ask
from proxy.wire.failure import Failure
from tests.support import speech
from tests.support.hearing import Answer, hear


def mender_for(endpoint="chat", rule=None, facts=None, profile=None, **fields):
    request, protocol = speech.request(endpoint, **fields), ENDPOINTS[endpoint].protocol
    rule = Rule.model_validate({"match": "*"} | (rule or {}))
    profile = profile or build_profile(built_in_catalog(), rule, request["model"], facts, Limits())
    return Mender(protocol, read_ask(request, speech.dump(request), protocol), profile)


def run(mender, reads):
    sent = b"".join([*map(mender.feed, reads), mender.close()])
    if abort := mender.abort:
        sent += mender.rescue(abort.finish(None, mender.ask.token_limit) if abort.is_whole(streamed=True) else None)
    return sent


def mend(body, endpoint="chat", choice=0, **fields):
    """Mend a stream in one read and byte by byte, which must agree."""
    answers = [
        hear(endpoint, run(mender_for(endpoint, **fields), reads), choice=choice) for reads in ([body], _each(body))
    ]
    assert answers[0] == answers[1]
    return answers[0]


def say(pieces, endpoint="chat", cut=False, **fields):
    return hear(endpoint, run(mender_for(endpoint, **fields), speech.events(endpoint, pieces, cut)))


def say_whole(text, endpoint="chat", cut=False, **fields):
    return mend_whole(speech.whole(endpoint, text, cut), endpoint, **fields)


def mend_whole(body, endpoint="chat", **fields):
    mender = mender_for(endpoint, stream=False, **fields)
    mender.read_whole(body)
    try:
        return hear(endpoint, mender.whole(), stream=False)
    except Failure as failure:
        return Answer(error=failure.message)


def meaning(answer):
    return answer.text, answer.reasoning, answer.calls, answer.finish, answer.error


def says(text, endpoints=speech.CHAT_STYLE, **fields):
    """Return the answer to `text`, which must be the same on each endpoint, whole, by character and not streamed."""
    first = say([text], endpoints[0], **fields)
    for endpoint in endpoints:
        for answer in (
            say([text], endpoint, **fields),
            say(list(text), endpoint, **fields),
            say_whole(text, endpoint, **fields),
        ):
            assert meaning(answer) == meaning(first), endpoint
    return first


def _each(body):
    return [body[at : at + 1] for at in range(len(body))]
