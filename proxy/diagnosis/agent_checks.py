"""Whether each coding agent's request works on an engine: as it is, through wiremend, or not at all."""

import re

from proxy.backends.registry import BACKENDS
from proxy.diagnosis.agents import Agent
from proxy.diagnosis.checks import Finding, Verdict
from proxy.diagnosis.trials import Trials
from proxy.repairs.names import REQUEST_REPAIRS
from proxy.wire import codec

_MARKED = re.compile(r"WM[A-Z]+")


async def check_agent(agent: Agent, trials: Trials, context_size: int | None) -> Finding:
    if too_small := agent.too_small(context_size, can_grow=trials.engine.growth is not None):
        return Finding(agent.title, Verdict.CONTEXT_TOO_SMALL, too_small)
    trial = await trials.run(agent.api, agent.sample, mends_request=True)
    if trial.failure:
        return Finding(agent.title, Verdict.NOT_MENDABLE, f"Its request fails: {trial.failure.message[:200]}")
    backend = BACKENDS[trials.engine.kind]
    if backend.can_render:
        prompt = await trials.prober.run(backend.render(trial.chat_form, trials.engine))
        if prompt and any(word not in prompt for word in _MARKED.findall(codec.dumps_text(agent.sample))):
            return Finding(agent.title, Verdict.NOT_MENDABLE, "The chat template drops a part of its request.")
    if needed := sorted(trial.repairs & REQUEST_REPAIRS):
        return Finding(agent.title, Verdict.MENDED, f"Its request works through wiremend ({', '.join(needed)}).")
    return Finding(agent.title, Verdict.FINE, "Its request works as it is.")
