"""Finds out what an engine is, and runs the checks on it."""

from collections.abc import Callable
from dataclasses import dataclass

import aiohttp

from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import Settings
from proxy.diagnosis.checks import CHAT, Finding, run_checks, short_answers
from proxy.diagnosis.trials import Trials
from proxy.engines.probes import Prober, Refused, identify, learn
from proxy.engines.trust import request_options
from proxy.wire.codec import as_objects, as_text


@dataclass(frozen=True)
class Diagnosis:
    engine: str
    model: str
    family: str | None
    end_tokens: list[str]
    endpoints: list[str]
    checks: list[Finding]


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
    progress("Asking what it is")
    listed = next(iter(as_objects((await prober.ask("/v1/models")).get("data"))), {})
    model = model or as_text(listed.get("id")) or "default"
    identity = await identify(prober, model)
    kind = "llama-cpp-python" if identity.kind == "unknown" and listed.get("owned_by") == "me" else identity.kind
    version = as_text(identity.info.get("build_info") or identity.info.get("version"))
    profile = build_profile(
        catalog_of(settings), settings.rule_for(model), model, await learn(identity, model), settings.limits
    )
    trials = Trials(prober, model, profile)
    progress("Trying each endpoint")
    answers = await short_answers(trials)
    if CHAT not in answers or answers[CHAT].status >= 400:
        refusal = str(answers[CHAT].failure) if CHAT in answers else "not found"
        raise ConfigError(
            f"{prober.url} does not answer {CHAT.path} for the model {model!r} (see --model): {refusal!r:.300}"
        )
    findings = []
    async for finding in run_checks(trials, answers):
        progress(finding.check)
        findings.append(finding)
    endpoints = [endpoint.path for endpoint in answers]
    return Diagnosis(
        f"{kind} {version}".strip(), model, profile.family, list(profile.dialect.stop), endpoints, findings
    )
