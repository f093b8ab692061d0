"""What `wiremend check --model` prints."""

import yaml

from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import NO_RULE, Settings
from proxy.engines.model_files import read_model_info
from proxy.repairs.names import Repair


def effective_rules(settings: Settings, model: str) -> str:
    """A running engine may add to these, through discovery."""
    rule = settings.rule_for(model)
    catalog = catalog_of(settings)
    try:
        info = read_model_info(rule.tokenizer) if rule.tokenizer else None
    except (OSError, ValueError) as error:
        raise ConfigError(f"tokenizer: {error}") from None
    profile = build_profile(catalog, rule, model, info, settings.limits)
    dialect = profile.dialect
    place = rule if rule.names_engine else settings
    rules = {
        "model": model,
        "rule": None if rule is NO_RULE else f"models[{settings.models.index(rule)}]",
        "upstream": place.upstream,
        "engine": place.engine and place.engine.model_dump(mode="json", exclude_defaults=True, exclude={"env"}),
        "rename": rule.rename,
        "family": profile.family,
        "stop": list(dialect.stop),
        "strip": [*dialect.strip, *dialect.header],
        "tool_format": [name for name, row in catalog.formats.items() if any(row is own for own in dialect.formats)],
        "reasoning": dialect.thinking
        and dialect.thinking.model_dump(mode="json", include={"open", "close", "prefilled"}),
        "reasoning_field": rule.reasoning_field,
        "missing_finish": rule.missing_finish,
        "invalid_text": rule.invalid_text,
        "protocol": rule.protocol,
        "retries": rule.retries,
        "repairs": {str(repair): repair not in profile.off for repair in Repair},
        "request": rule.request and rule.request.model_dump(mode="json", exclude_defaults=True),
    }
    return yaml.safe_dump(rules, sort_keys=False, allow_unicode=True, default_flow_style=None, width=100)
