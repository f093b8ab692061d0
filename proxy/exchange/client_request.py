"""The request that an exchange answers."""

from functools import cached_property
from typing import NamedTuple

from proxy.protocols.apis import Api
from proxy.repairs.context import Context
from proxy.repairs.names import Repair
from proxy.wire.codec import JsonObject
from proxy.wire.failure import Failure


class Mended(NamedTuple):
    """A request, and the repairs that made it so."""

    value: JsonObject
    repairs: tuple[Repair, ...] = ()


class ClientRequest:
    """It never changes, so each of its other forms is made once."""

    def __init__(self, api: Api, value: JsonObject, context: Context, *, is_for_local_engine: bool) -> None:
        self.api = api
        self.form = api.form
        self.value = value
        self.context = context
        self.info = context.request
        self.profile = context.profile
        self.own_form = Mended(value)
        if is_for_local_engine and context.allows(Repair.BILLING_LINE):
            trimmed = self.form.without_billing_line(value)
            if trimmed is not value:
                self.own_form = Mended(trimmed, (Repair.BILLING_LINE,))

    @property
    def may_be_translated(self) -> bool:
        is_allowed = self.profile.protocol != "native" and self.context.allows(Repair.TRANSLATION)
        return is_allowed and self.form.has_chat_form

    @property
    def has_prefill(self) -> bool:
        """Its last message is the assistant's, which in its protocol the model is to go on from."""
        return self.info.continues and self.form.prefills

    @cached_property
    def chat_form(self) -> Mended:
        """Raises a Failure if there is none."""
        value, repairs = self.own_form
        chat = self.form.to_chat(value)
        if chat.left_out:
            repairs += (Repair.UNTRANSLATED,)
        if self.info.tool_forms:
            repairs += (Repair.TOOL_KINDS,)
        return Mended(chat.finished(), repairs)

    @cached_property
    def has_chat_form(self) -> bool:
        if not (self.form.is_chat or self.may_be_translated):
            return False
        try:
            return isinstance(self.chat_form.value.get("messages"), list)
        except Failure:
            return False

    @property
    def can_differ(self) -> bool:
        """Sent again, it may get another answer."""
        sampling = self.form.sampling(self.value)
        has_seed = sampling.get("seed") not in (None, -1)
        return not (has_seed or sampling.get("temperature") == 0 or sampling.get("top_k") == 1)

    @property
    def has_effects_on_server(self) -> bool:
        """In its own protocol, it has the engine run tools or keep something."""
        if self.info.is_stored or self.form.uses_server_state(self.value):
            return True
        return bool(self.form.hosted_tools(self.value))
