"""The steps of one exchange: get an answer, ask again if it is of no use, and end the client's response."""

import re
from dataclasses import replace
from functools import partial

from proxy.exchange.asking import Asker, Steps
from proxy.exchange.attempt import Ending
from proxy.exchange.counting import count_prompt, count_text, estimate
from proxy.exchange.faults import PARSER_FAILED, Fault, fault_in
from proxy.exchange.outgoing import Draft
from proxy.exchange.overflow import CODE, overflow_failure, overflow_in
from proxy.exchange.reply import Reply
from proxy.exchange.second_try import as_grammar, constraint_for, is_cure, splice, with_complaint
from proxy.protocols.apis import CHAT, RESPONSES
from proxy.repairs.answer import Answer
from proxy.repairs.context import Context
from proxy.repairs.names import REQUEST_REPAIRS, Repair, Tally
from proxy.repairs.pieces import Emptied, End, Finish, Text, Usage
from proxy.wire import codec
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure

_PARSER_FAILED = re.compile(
    r"error parsing tool call|invalid diff|tool_use_failed"
    r"|(failed|unable) to parse (the )?(model output|tool call(?! arguments as))"
    r"|XML syntax error|Invalid tool call|unexpected tokens remaining in message header",
    re.I,
).search


class Plan:
    def __init__(self, draft: Draft, reply: Reply) -> None:
        context, info = draft.context, draft.context.request
        self._draft = draft
        self._context = context
        self._reply = reply
        has_turns = isinstance(draft.value.get("input" if draft.api is RESPONSES else "messages"), list | str)
        self._may_try_again = (
            context.profile.retries > 0
            and has_turns
            and not (draft.api.is_raw or info.choices > 1 or info.wants_logprobs)
            and (context.allows(Repair.SECOND_TRY) or context.allows(Repair.CONTRACT))
        )
        self.first = Asker(draft, context, reply, may_try_again=self._may_try_again)

    def run(self) -> Steps[None]:
        first = self.first
        if self._draft.only_loads():
            self._reply.finish([[Finish(None, "load")], [End()]], 200, None)
            return
        yield from first.ask()
        attempt, answer = first.attempt, first.answer
        fault = self._conclude(first)
        usage = answer.usage
        if not _has_failed(first) and self._lacks_usage(first):
            usage = yield from self._count_usage(first)
        if fault and (cure := (yield from self._try_again(fault))):
            second, spent = cure
            if _has_failed(first):
                self._reopen(answer)
            splice(fault, answer, second, self._context)
            if self._context.request.wants_usage and (known := usage or second.usage):
                usage = replace(known, output=((usage and usage.output) or 0) + spent)
        elif _has_failed(first):
            self._fail(first)
            return
        if usage is not answer.usage and usage:
            _set_usage(answer, usage)
        self._reply.finish(
            answer.held, attempt.status, attempt.body if attempt.is_native and not attempt.failure else None
        )

    def _conclude(self, asker: Asker) -> Fault | None:
        """Finish the answer unless its attempt has failed, and return what makes it of no use."""
        attempt, answer = asker.attempt, asker.answer
        if _has_failed(asker):
            assert attempt.failure
            has_calls = any(turn.calls.count for turn in answer.turns.values())
            may_ask = self._may_try_again and self._context.allows(Repair.SECOND_TRY) and self._context.request.tools
            return (
                PARSER_FAILED if may_ask and not has_calls and _PARSER_FAILED(attempt.failure.message[:2000]) else None
            )
        if attempt.ending is Ending.HUNG_UP:
            answer.finish(None, "stop" if all(turn.has_ended for turn in answer.turns.values()) else "length")
        else:
            answer.finish(attempt.terminator, asker.rescued)
        if not self._may_try_again or answer.turns.keys() != {0}:
            return None
        return fault_in(answer, self._context, has_other_output=attempt.decoder.has_other_output)

    def _try_again(self, first_fault: Fault) -> Steps[tuple[Answer, int] | None]:
        """Return the answer that cures the fault, and the output tokens of all further tries."""
        draft, answer, fault, spent = self.first.draft, self.first.answer, first_fault, 0
        info, request = self._context.request, codec.loads_request(self._context.request.body)
        may_constrain = draft.api is CHAT or draft.may_translate
        for earlier_tries in range(self._context.profile.retries):
            request = with_complaint(request, draft.api, answer, fault)
            fields = constraint_for(fault, info, draft.engine) if may_constrain else None
            if fields and earlier_tries and draft.engine.kind == "llama-server":
                fields = yield from as_grammar(fields)
            context = Context(info, self._context.profile, Tally())
            context.tally.spans = None if self._context.tally.spans is None else []
            again = replace(draft, value=request, body=None, edit=partial(_with_fields, fields) if fields else None)
            asker = Asker(again, context, None, may_try_again=True)
            try:
                yield from asker.ask()
            except Failure:
                return None  # the constraint needs a chat form, which the request lacks
            new_fault, answer = self._conclude(asker), asker.answer
            spent += (answer.usage and answer.usage.output) or _estimate_output(asker)
            if _has_failed(asker) and not new_fault:
                if not (fields and asker.attempt.ending is Ending.REFUSED):
                    return None
                may_constrain = False
            elif new_fault is None and answer.turns and is_cure(first_fault, self.first.answer, answer):
                for repair in context.tally.keys() & REQUEST_REPAIRS - self._context.tally.keys():
                    self._context.count(repair)
                return answer, spent
            elif new_fault is None and not (answer.turns and answer.turns[0].ended_itself):
                return None
            fault = new_fault or fault
        return None

    @staticmethod
    def _reopen(answer: Answer) -> None:
        """Give an answer that ended in the engine's error a finish, for a second try to go before."""
        if not answer.turns:
            answer.feed([Text("")])
        answer.finish(None, "stop")

    def _lacks_usage(self, asker: Asker) -> bool:
        attempt, usage = asker.attempt, asker.answer.usage
        if not (self._context.request.wants_usage and self._context.allows(Repair.USAGE)):
            return False
        if attempt.ending is Ending.HUNG_UP or asker.rescued:
            return True
        return not (usage and usage.output is not None) and (
            not attempt.is_native or self._draft.engine.kind == "llama-cpp-python"
        )

    def _count_usage(self, asker: Asker) -> Steps[Usage]:
        draft, info, known = asker.draft, self._context.request, asker.answer.usage or Usage()
        given = known.input
        if not given and draft.engine.can_count:
            if not draft.api.is_raw and (draft.api is CHAT or draft.may_translate):
                given = yield from count_prompt(draft.engine, draft.countable())
            else:
                given = yield from count_text(draft.engine, info.model, codec.as_text(draft.value.get("prompt")))
        used = yield from count_text(draft.engine, info.model, _text_of(asker.answer))
        self._context.count(Repair.USAGE)
        return Usage(given or estimate(asker.attempt.request.body), used or _estimate_output(asker), known.cached)

    def _fail(self, asker: Asker) -> None:
        attempt, context = asker.attempt, self._context
        failure, event, refusal = attempt.failure, attempt.error_event, attempt.refusal if attempt.is_native else None
        assert failure
        if attempt.ending in (Ending.BROKE_OFF, Ending.EMPTY) and context.allows(Repair.BROKEN_STREAM):
            context.count(Repair.BROKEN_STREAM)
        overflow = overflow_in(failure) if failure.culprit == "engine" and context.allows(Repair.OVERFLOW) else None
        is_in_form = (
            failure.code == CODE
            and "maximum context length is" in failure.message
            and self._reply.api.name != "messages"
        )
        if overflow and not (is_in_form and refusal and refusal.status == 400):
            context.count(Repair.OVERFLOW)
            overflow = overflow._replace(context=overflow.context or asker.draft.engine.context_size)
            failure, event, refusal = overflow_failure(overflow, failure.message), None, None
        asker.answer.abandon()
        self._reply.fail(failure, asker.answer.held, event, refusal)


def _with_fields(fields: JsonObject, chat: JsonObject) -> JsonObject:
    return {key: value for key, value in (chat | fields).items() if value is not None}


def _has_failed(asker: Asker) -> bool:
    return asker.attempt.failure is not None and asker.rescued is None


def _text_of(answer: Answer) -> str:
    readers = (reader for turn in answer.turns.values() for reader in (turn.thoughts, turn.content) if reader)
    calls = (
        f"{call.name} {call.arguments}"
        for turn in answer.turns.values()
        if turn.calls.has_native
        for call in turn.calls.delivered
    )
    return "".join([*(reader.received or "" for reader in readers), *calls])


def _estimate_output(asker: Asker) -> int:
    return estimate(_text_of(asker.answer).encode(errors="replace"))


def _set_usage(answer: Answer, usage: Usage) -> None:
    """Write the counts into the engine's last report, or else into one of ours."""
    answer.usage = usage
    reports = [(batch, at) for batch in answer.held for at, it in enumerate(batch) if type(it) is Usage and it.event]
    for batch in answer.held:
        batch[:] = [Emptied(it.choice, None) if type(it) is Usage and not it.event else it for it in batch]
    if reports:
        batch, at = reports[-1]
        batch[at] = replace(usage, event=batch[at].event, verbatim=False)
    else:
        assert type(answer.held[-1][0]) is End
        answer.held.insert(-1, [replace(usage, event=None, verbatim=False)])
