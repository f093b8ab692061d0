"""The parts of the gateway that outlive a request and a reload."""

from collections.abc import Callable
from dataclasses import dataclass

from proxy.engines.discovery import Discovered, Discovery
from proxy.engines.prober import Prober
from proxy.gateway.documents.pdf_reader import PdfReader
from proxy.gateway.routing import Route, Routing, Target
from proxy.gateway.server.context import RequestContext
from proxy.gateway.server.cors import CorsMemory
from proxy.gateway.server.gate import Budget
from proxy.gateway.upstream.client import Upstream
from proxy.gateway.upstream.contexts import Contexts
from proxy.gateway.upstream.prompt_caches import PromptCaches
from proxy.store.opening import Store


@dataclass(frozen=True)
class Services:
    upstream: Upstream
    discovery: Discovery
    budget: Budget
    cors: CorsMemory
    contexts: Contexts
    pdfs: PdfReader
    store: Store
    caches: PromptCaches
    routing: Callable[[], Routing]  # the present one

    def prober(self, context: RequestContext, target: Target, base: str) -> Prober:
        return self.upstream.prober(context.request, target, base, passes_key=context.passes_key)

    async def discover(self, context: RequestContext, route: Route, base: str) -> Discovered:
        model = route.rename or route.model
        if not route.rule.discover:
            return self.discovery.known(base, model)
        return await self.discovery.about_engine(base, model, lambda: self.prober(context, route.target, base))
