"""Gets a request to its engine: on the path and to the model that it names, or else on those that it must mean."""

from collections.abc import Callable

from aiohttp import web

from proxy.backends.errors import says_endpoint_is_missing
from proxy.gateway.server.addresses import with_version
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.downstream import Downstream
from proxy.gateway.server.gate import Admitted, admit
from proxy.gateway.server.generation import Generation
from proxy.gateway.server.model_names import lacks_model, model_instead
from proxy.gateway.server.services import Services
from proxy.gateway.server.store_link import StoreLink
from proxy.models.names import is_hosted
from proxy.protocols.apis import Api
from proxy.wire import codec

Track = Callable[[RequestContext, Generation | None], None]  # is told which generation serves a request now


class Dispatcher:
    """Runs the generations of a request: one, unless the engine lacks the path or the model."""

    def __init__(self, services: Services, track: Track) -> None:
        self.agents_model: str | None = None  # the one that `run` was given
        self._services = services
        self._track = track

    async def generate(
        self, context: RequestContext, api: Api, sent: bytes, downstream: Downstream | None = None
    ) -> web.StreamResponse:
        generation = await self._run(context, api, sent, downstream, self._for_agent)
        lacks_path = generation.refusal and says_endpoint_is_missing(generation.refusal)
        if lacks_path and (moved := with_version(context.request)):
            context.move_to(moved)
            generation = await self._run(context, api, sent, downstream, self._for_agent)
        if generation.refusal and lacks_model(generation.refusal):
            self._track(context, None)
            if model := await model_instead(context, self._services):
                generation = await self._run(context, api, sent, downstream, lambda _: model)
        return await generation.respond()

    def _for_agent(self, asked: str) -> str:
        """Agents ask for hosted models behind the user's back. A rule that names one still decides."""
        if self.agents_model is None or not is_hosted(asked):
            return asked
        rule = self._services.routing().settings.rule_for(asked)
        return asked if rule.rename or rule.names_engine else self.agents_model

    async def _run(
        self,
        context: RequestContext,
        api: Api,
        sent: bytes,
        downstream: Downstream | None,
        substitute: Callable[[str], str],
    ) -> Generation:
        services = self._services
        context.routing = services.routing()
        admitted = await admit(context, sent, services.budget, api, substitute)
        store = StoreLink(context, services.store.shelf) if api.has_state else None
        if store:
            admitted = await self._filled_in(context, admitted, store)
        generation = Generation(context, api, admitted, services, store, downstream)
        self._track(context, generation)
        del admitted  # the generation keeps only what it needs of a large request
        await generation.run()
        return generation

    async def _filled_in(self, context: RequestContext, admitted: Admitted, store: StoreLink) -> Admitted:
        request = await store.filled_in(admitted.value)
        if request is admitted.value:
            return admitted
        body = codec.dumps(request)
        self._services.budget.claim(context, len(body))
        original = admitted.original or admitted.body
        return Admitted(body, request, in_url={}, as_sent=None, original=original, route=admitted.route)
