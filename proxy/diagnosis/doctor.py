"""Finds out what an engine is, and runs the checks on it."""

from collections.abc import Callable
from dataclasses import dataclass

import aiohttp

from proxy.backends.identity import listed_names
from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import Settings
from proxy.diagnosis.agent_checks import check_agent
from proxy.diagnosis.agents import AGENTS
from proxy.diagnosis.cache_check import check_cache
from proxy.diagnosis.checks import Finding, Verdict, run_checks, short_answers
from proxy.diagnosis.choosing import choose_model
from proxy.diagnosis.trials import Trials
from proxy.engines.discovery import is_local
from proxy.engines.identify import describe, identify
from proxy.engines.prober import Prober, Refused
from proxy.engines.trust import request_options
from proxy.protocols.apis import CHAT


@dataclass(frozen=True)
class Diagnosis:
    engine: str
    model: str
    family: str | None
    end_tokens: list[str]
    endpoints: list[str]
    context_size: int | None
    checks: list[Finding]
    agents: list[Finding]


async def diagnose(settings: Settings, model: str | None, progress: Callable[[str], None]) -> Diagnosis:
    """Raises ConfigError if the engine can't be probed."""
    key = settings.upstream_key()
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(force_close=True)) as session:
        prober = Prober(session, settings.upstream or "", headers, request_options(settings.ca_file))
        try:
            return await _diagnose(prober, settings, model, progress)
        except Refused as refusal:
            remedy = "It may still be loading." if refusal.status == 503 else "Put its key in WIREMEND_UPSTREAM_KEY."
            raise ConfigError(f"{prober.url} could not be probed: {refusal}. {remedy}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ConfigError(f"{prober.url} could not be probed: {error or 'it timed out'}") from None


async def _diagnose(
    prober: Prober, settings: Settings, model: str | None, progress: Callable[[str], None]
) -> Diagnosis:
    if not model:
        listed = listed_names(await prober.ask("/v1/models"))
        model = choose_model(listed or ["default"], "--model", may_take_first=not settings.is_found)
    progress("Asking what it is")
    described = await describe(prober, await identify(prober, model), model, is_local=is_local(prober.url))
    identity = described.identity
    rule = settings.rule_for(model)
    profile = build_profile(catalog_of(settings), rule, model, described.model, settings.limits)
    trials = Trials(prober, model, profile, described.engine)
    progress("Trying each endpoint")
    answers = await short_answers(trials)
    if CHAT not in answers or answers[CHAT].status >= 400:
        refusal = str(answers[CHAT].failure) if CHAT in answers else "not found"
        raise ConfigError(
            f"{prober.url} does not answer {CHAT.path} for the model {model!r} (see --model): {refusal!r:.300}"
        )
    findings = [Finding("Release", Verdict.NOT_MENDABLE, identity.warning)] if identity.warning else []
    async for finding in run_checks(trials, answers):
        progress(finding.check)
        findings.append(finding)
    progress("Trying the prompt cache")
    findings.append(await check_cache(trials))
    progress("Trying each agent's request")
    size = described.usable_context(rule.max_context)
    agents = [await check_agent(agent, trials, size) for agent in AGENTS.values()]
    return Diagnosis(
        engine=f"{identity.kind} {identity.version}".strip(),
        model=model,
        family=profile.family,
        end_tokens=list(profile.dialect.stop),
        endpoints=[api.path for api in answers],
        context_size=size,
        checks=findings,
        agents=agents,
    )
