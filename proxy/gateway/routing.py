"""From a model's name to its rule, its engine and its profile. Only the configuration names a host or a command."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import Destination, Rule, Settings
from proxy.engines.presets import served_name
from proxy.engines.supervisor import ManagedEngine, Supervisor
from proxy.engines.trust import request_options
from proxy.models.facts import Facts
from proxy.repairs.profile import Profile
from proxy.wire.failure import client_failure

LONGEST_MODEL_NAME = 512
_REMEMBERED_MODELS = 1024


@dataclass(slots=True, eq=False)
class Target:
    url: str | None
    engine: ManagedEngine | None
    key: str | None = field(repr=False)
    options: dict[str, Any]  # for aiohttp
    state: str = "not asked yet"  # as the last request found it

    @property
    def lease(self) -> AbstractAsyncContextManager[None]:
        return self.engine or nullcontext()


@dataclass(slots=True)
class Route:
    model: str
    rule: Rule
    target: Target
    rename: str | None
    facts: tuple[Facts | None, ...] = ()
    profile: Profile | None = None


class Routing:
    def __init__(self, settings: Settings, supervisor: Supervisor) -> None:
        """Raises ConfigError, and then has changed nothing."""
        self.settings = settings
        self.catalog = catalog_of(settings)
        self._options = request_options(settings.ca_file)
        self._supervisor = supervisor
        if not settings.destinations:
            raise ConfigError("The configuration names no upstream and no engine.")
        supervisor.configure(place.engine for place in settings.destinations if place.engine)
        self.default = self._target(settings)
        self.own_targets = [(rule, t) for rule in settings.models if (t := self._target(rule))]
        self.main_targets = [self.default] if self.default else [target for _, target in self.own_targets]
        self.route = lru_cache(maxsize=_REMEMBERED_MODELS)(self._route)

    @property
    def fallback(self) -> Target:
        """Return the engine for a request that names no model: one that is running, if there is a choice."""
        targets = self.main_targets
        return next((target for target in targets if not target.engine or target.engine.running), targets[0])

    def profile(self, route: Route, facts: tuple[Facts | None, ...]) -> Profile:
        if route.profile is None or route.facts != facts:
            known = reduce(Facts.completed_by, filter(None, facts), Facts())
            route.facts = facts
            route.profile = build_profile(self.catalog, route.rule, route.model, known, self.settings.limits)
        return route.profile

    def _route(self, model: str) -> Route:
        rule = self.settings.rule_for(model)
        target = next((target for owner, target in self.own_targets if owner is rule), self.default)
        if target is None and not model and len(self.own_targets) == 1:
            rule, target = self.own_targets[0]
        if target is None:
            names = ", ".join(glob for owner, _ in self.own_targets for glob in owner.match)
            raise client_failure(
                "model_not_found", f"No engine serves the model {model!r}. There are: {names}.", 404, "model"
            )
        if rule.upstream_key_env and target is self.default:
            target = Target(target.url, target.engine, rule.upstream_key(), target.options)
        rename = rule.rename or (served_name(target.engine.spec) if target.engine else None)
        return Route(model, rule, target, rename if rename != model else None)

    def _target(self, place: Destination) -> Target | None:
        if not place.names_engine:
            return None
        engine = self._supervisor.engine(place.engine) if place.engine else None
        return Target(place.upstream, engine, place.upstream_key(), self._options)
