"""From a model's name to its rule, its engine and its profile. Only the configuration names a host or a command."""

from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, reduce
from typing import Any

from proxy.backends.engine_info import EngineInfo
from proxy.backends.registry import BACKENDS
from proxy.config.loader import ConfigError, catalog_of
from proxy.config.profiles import build_profile
from proxy.config.settings import Destination, Rule, Settings
from proxy.engines.managed import ManagedEngine
from proxy.engines.presets import Order, served_names
from proxy.engines.supervisor import Supervisor
from proxy.engines.trust import request_options
from proxy.models.info import ModelInfo
from proxy.repairs.profile import Profile
from proxy.wire.failure import client_failure

LONGEST_MODEL_NAME = 512

_REMEMBERED_MODELS = 1024
_NO_LEASE = nullcontext()


@dataclass(slots=True, eq=False)
class Target:
    """An upstream's URL, or an engine that we launch."""

    url: str | None
    engine: ManagedEngine | None
    key: str | None = field(repr=False)
    options: dict[str, Any]  # for aiohttp

    async def base_url(self) -> str:
        """Start the engine if need be. The caller holds its lease."""
        return (await self.engine.ready()).url if self.engine else self.url or ""

    @property
    def identity(self) -> object:
        """It stays the same when a launched engine restarts on another port."""
        return self.url or self.engine

    @property
    def present_url(self) -> str | None:
        return self.engine.running.url if self.engine and self.engine.running else self.url


@dataclass(slots=True)
class Route:
    model: str
    rule: Rule
    target: Target
    rename: str | None
    sources: tuple[ModelInfo | None, ...] = ()  # of the profile
    profile: Profile | None = None

    def may_read_ahead(self, engine: EngineInfo) -> bool:
        return self.rule.read_ahead and BACKENDS[engine.kind].can_read_ahead


class Routing:
    """The rules and engines of one reading of the settings."""

    def __init__(self, settings: Settings, supervisor: Supervisor) -> None:
        """Raises ConfigError, and then has changed nothing."""
        self.settings = settings
        self.catalog = catalog_of(settings)
        self.has_client_keys = bool(settings.api_keys)
        self.passes_keys = not (settings.api_keys or settings.is_found)
        self._options = request_options(settings.ca_file)
        self._supervisor = supervisor
        if not settings.destinations:
            raise ConfigError("The configuration names no upstream and no engine.")
        supervisor.configure(Order.of(place, settings) for place in settings.destinations if place.engine)
        self.default = self._target(settings)
        self.own_targets = [(rule, t) for rule in settings.models if (t := self._target(rule))]
        self.main_targets = [self.default] if self.default else [target for _, target in self.own_targets]
        self.route = lru_cache(maxsize=_REMEMBERED_MODELS)(self._route)

    @property
    def fallback(self) -> Target:
        """Return the engine for a request that names no model: one that is running, if there is a choice."""
        return next((target for target in self.main_targets if target.present_url), self.main_targets[0])

    def lease(self, target: Target) -> AbstractAsyncContextManager[None]:
        return self._supervisor.lease(target.engine) if target.engine else _NO_LEASE

    def profile(self, route: Route, sources: tuple[ModelInfo | None, ...]) -> Profile:
        if route.profile is None or route.sources != sources:
            known = reduce(ModelInfo.completed_by, filter(None, sources), ModelInfo())
            route.sources = sources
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
        if rule.upstream_key_env and target is self.default and not self.settings.is_found:
            target = Target(target.url, target.engine, rule.upstream_key(), target.options)
        served = served_names(target.engine.spec) if target.engine else []
        rename = rule.rename
        if not rename and served and model not in served:
            rename = served[0]
        return Route(model, rule, target, rename if rename != model else None)

    def _target(self, place: Destination) -> Target | None:
        if place.engine:
            engine = self._supervisor.engines[Order.of(place, self.settings).identity]
            return Target(None, engine, place.upstream_key() or engine.key, self._options)
        return Target(place.upstream, None, place.upstream_key(), self._options) if place.upstream else None
