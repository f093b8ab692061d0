"""Whether the engine keeps a prompt from one step of a tool loop to the next."""

from proxy.backends.probing import TOOLS, tool_round
from proxy.backends.registry import BACKENDS
from proxy.diagnosis.checks import Finding, Verdict
from proxy.diagnosis.trials import Trials
from proxy.protocols.apis import CHAT
from proxy.repairs.request.limitations import Quirk

_CHECK = "Prompt cache over a tool loop"
_ENOUGH = 0.8  # of the earlier prompt; engines keep whole blocks only
_OPENING = [
    {"role": "system", "content": " ".join(f"Rule {number}: be brief." for number in range(50))},
    {"role": "user", "content": "Read two files."},
]


async def check_cache(trials: Trials) -> Finding:
    readings = []
    for messages in ([*_OPENING, *tool_round("A")], [*_OPENING, *tool_round("A"), *tool_round("B")]):
        fields = {"messages": messages, "tools": TOOLS, "max_tokens": 1, "stream": False}
        readings.append((await trials.run(CHAT, fields, mends_request=True)).got)
    earlier = readings[0].tokens_in
    cached = readings[1].tokens_cached
    advice = BACKENDS[trials.engine.kind].cache_advice
    if not earlier or cached is None:
        return Finding(_CHECK, Verdict.NOT_PROVOKED, f"The engine does not say what it has cached. {advice}".strip())
    kept = f"The engine kept {min(cached, earlier)} of {earlier} tokens."
    if cached < _ENOUGH * earlier:
        return Finding(_CHECK, Verdict.SLOW, f"{kept} {advice}".strip())
    if Quirk.DROPS_REASONING in trials.engine.limitations:
        kept += " Its template drops the reasoning at each user message, so the last loop is read again then."
    return Finding(_CHECK, Verdict.FINE, kept)
