"""The configuration's schema. `conf/wiremend.schema.json` is generated from it."""

import ipaddress
import os
import re
from fnmatch import fnmatchcase
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, PrivateAttr, SecretStr, model_validator

from proxy import system
from proxy.models.schema import Family, Format, Row, Words
from proxy.repairs.names import Repair

MIB = 1 << 20
Preset = Literal["llama-cpp-python", "llama-server", "vllm", "sglang", "ollama"]

_VARIABLE = re.compile(r"\$\{(\w+)\}|\A\$([A-Z_][A-Z0-9_]*)\Z")


def is_port(word: str) -> bool:
    return re.fullmatch(r"[0-9]{1,5}", word) is not None and int(word) < 65536


def split_address(address: str) -> tuple[str, int]:
    host, _, port = address.rpartition(":")
    if not is_port(port) or "/" in host:
        raise ValueError("write it as HOST:PORT, such as 127.0.0.1:8400")
    return host.strip("[]") or "127.0.0.1", int(port)


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def _address(address: str) -> str:
    split_address(address)
    return address


def base_url(url: str) -> str:
    url = url.strip()
    parts = urlsplit(url if "://" in url else f"http://{url}")
    if any((parts.username, parts.password, parts.query, parts.fragment)):
        raise ValueError("the URL may hold no password or query; name a variable with the key in upstream_key_env")
    has_address = parts.hostname and parts.port != 0
    if parts.scheme not in ("http", "https") or not has_address or " " in url:
        raise ValueError("write it as http://HOST:PORT or https://HOST")
    path = re.sub("/+", "/", parts.path).rstrip("/")
    if path.endswith("/completions"):
        raise ValueError("give the server's base URL, without the endpoint's path")
    while path.endswith("/v1"):
        path = path.removesuffix("/v1")
    return f"{parts.scheme}://{parts.netloc}{path}"


def _key_in(variable: str | None) -> str | None:
    return os.environ.get(variable or "", "").strip() or None


def _expand(key: SecretStr) -> str:
    return _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[2], ""), key.get_secret_value()).strip()


def _client_key(key: SecretStr) -> SecretStr:
    text = key.get_secret_value()
    if not all(_key_in(braced or bare) for braced, bare in _VARIABLE.findall(text)):
        raise ValueError("it names an environment variable that is not set")
    if "${" in _VARIABLE.sub("", text):
        raise ValueError("write a variable as ${NAME}, with no default")
    if not _expand(key):
        raise ValueError("a key may not be blank")
    return key


def _shell_words(value: Any) -> Any:
    if isinstance(value, str):
        return system.split_words(value)
    return [_number_as_text(word) for word in value] if isinstance(value, list) else value


def _number_as_text(value: Any) -> Any:
    return str(value) if type(value) in (int, float) else value


def _false_as_off(value: Any) -> Any:
    """YAML reads a bare `off` as false."""
    return "off" if value is False else value


def _gpu_list(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else _number_as_text(value)


Text = Annotated[str, BeforeValidator(_number_as_text, json_schema_input_type=str | float)]
Url = Annotated[str, AfterValidator(base_url)]
Arguments = Annotated[tuple[str, ...], BeforeValidator(_shell_words, json_schema_input_type=str | list[str | float])]
Seconds = Annotated[float, Field(gt=0, strict=True)]
Count = Annotated[int, Field(gt=0, strict=True)]


class EngineSpec(Row):
    """An engine that wiremend starts and keeps alive."""

    preset: Preset | None = None
    """Which engine to run. With a `model` alone, llama-cpp-python."""
    model: str | None = None
    """A GGUF file, a Hugging Face repo (`owner/repo[:quant]`), or a name that the preset's engine knows."""
    command: Arguments = ()
    """Any command line instead of a preset. It is split into words, with no shell; `${PORT}` is its port."""
    args: Arguments = ()
    """Further arguments."""
    env: dict[str, Text] = {}
    """Further environment variables."""
    gpu: Annotated[str, BeforeValidator(_gpu_list, json_schema_input_type=str | int | list[int])] | None = None
    """The GPUs that it may use, such as `0` or `[0, 1]`; `none` for the CPU. By default, all."""
    health: Annotated[str, Field(pattern="^/")] | None = None
    """The path that tells when it is ready, if not the preset's or `/health`."""
    start: Literal["at_once", "on_first_use"] = "at_once"
    """When to start it."""
    idle_stop: Seconds | None = None
    """Stop it after this many seconds without a request."""
    group: str | None = None
    """Engines of one group take turns: one runs at a time, started on first use."""
    start_timeout: Seconds = 900
    """How long it may take to get ready, not counting our download."""
    hang_timeout: Seconds = 120
    """Restart it when it has shown no sign of life for this long."""
    stop_timeout: Seconds = 5
    """The time between SIGTERM and SIGKILL."""

    @model_validator(mode="after")
    def _is_launchable(self) -> Self:
        if self.command and (self.preset or self.model):
            raise ValueError("give either a command, or a preset and a model")
        if self.command and not any("${PORT}" in word for word in (*self.command, *self.args, *self.env.values())):
            raise ValueError("the command needs ${PORT}, the port that the engine should listen on")
        if not (self.command or self.model or self.preset == "ollama"):
            raise ValueError("give a model or a command")
        return self


class RequestEdits(Row):
    """Changes to the request's JSON. Objects are merged key by key."""

    defaults: dict[str, JsonValue] = {}
    """Fields to add where the client left them out."""
    set: dict[str, JsonValue] = {}
    """Fields to force."""
    drop: Words = ()
    """Fields to remove; `a.b` reaches into an object."""


class Destination(Row):
    upstream: Url | None = None
    """The engine's URL, with or without `/v1`."""
    engine: EngineSpec | None = None
    """An engine to launch, instead of an upstream."""
    upstream_key_env: str | None = None
    """The environment variable that holds this engine's API key. At the top level, WIREMEND_UPSTREAM_KEY by default."""

    @model_validator(mode="after")
    def _has_one_engine(self) -> Self:
        if self.upstream and self.engine:
            raise ValueError("give either an upstream or an engine")
        return self

    @property
    def names_engine(self) -> bool:
        return bool(self.upstream or self.engine)

    def upstream_key(self) -> str | None:
        return _key_in(self.upstream_key_env)


class Rule(Destination):
    """Settings for the models whose name matches."""

    match: Annotated[Words, Field(min_length=1)]
    """Case-insensitive globs on the request's model."""
    rename: str | None = None
    """The model name to send to the engine."""
    family: str | None = None
    """The model's family; else it is discovered, else guessed from the name."""
    tokenizer: str | None = None
    """A GGUF file, a model folder or a Hugging Face repo to learn the special tokens from."""
    discover: bool = True
    """Ask the engine about the model."""
    stop: Words = ()
    """Further end-of-turn tokens."""
    strip: Words = ()
    """Further residue."""
    tool_format: Words = ()
    """The model's tool formats, instead of its family's."""
    reasoning_field: Literal["reasoning_content", "reasoning"] = "reasoning_content"
    """The chat field that leaked reasoning moves to."""
    reasoning_prefilled: bool | None = None
    """Whether the chat template opens the reasoning tag itself."""
    missing_finish: Literal["length", "stop"] = "length"
    """The finish reason of a response that ends in good order without one."""
    invalid_text: Literal["refuse", "replace"] = "refuse"
    """Whether bad UTF-8 or a lone surrogate in a request gets a 400, or becomes U+FFFD."""
    protocol: Literal["auto", "chat", "native"] = "auto"
    """Whether requests go to the engine's chat endpoint when need be, always, or never."""
    retries: Annotated[int, Field(ge=0, le=10, strict=True)] = 2
    """How often to ask again for a turn that is of no use. 0 also turns resuming off."""
    read_ahead: bool = True
    """Send an idle llama-server requests of our own, which keep or fill its prompt cache."""
    max_context: Count = 65536
    """How far the context may grow, on an engine that takes its size from each request."""
    repairs: dict[Repair, bool] = {}
    """Repairs to turn off, such as `{reasoning: false}`."""
    request: RequestEdits | None = None
    """Changes to the request."""

    def matches(self, model: str) -> bool:
        return any(model == glob or fnmatchcase(model.lower(), glob.lower()) for glob in self.match)


class Limits(Row):
    """Past one of these, the client gets a quick error."""

    request_bytes: Count = 128 * MIB
    """A JSON request body, after decompression (413)."""
    response_bytes: Count = 128 * MIB
    """A response that is not streamed (502)."""
    event_bytes: Count = 32 * MIB
    """One event of a stream."""
    held_characters: Count = 16 * MIB
    """Text that is held back, such as a call in markup."""
    requests: Count = 4096
    """Requests in flight (429)."""
    buffered_bytes: Count = 1024 * MIB
    """The bodies of all requests in flight together (429)."""
    store_bytes: Count = 1024 * MIB
    """Stored Responses, in a file or in memory. Past it, the oldest go."""


class Timeouts(Row):
    """In seconds. There is no limit on a request's total time."""

    connect: Seconds = 10
    """To connect to the engine."""
    idle: Seconds = 1800
    """Silence of the engine in a stream or a download."""
    whole_response: Seconds | None = None
    """The wait for a response that is not streamed. By default it may take any time."""
    client_read: Seconds = 60
    """A client that stops in the middle of its request. An idle connection is closed a quarter later."""
    client_write: Seconds = 120
    """A client that takes no bytes."""
    keep_alive: Seconds = 15
    """Silence toward a streaming client before each keep-alive."""
    restart: Annotated[float, Field(ge=0)] = 120
    """How long requests wait for an upstream that has answered before and is now down."""
    document: Seconds = 30
    """To read one PDF. Past it, the model gets a note in place of the text."""
    drain: Annotated[float, Field(ge=0)] = 25
    """After SIGTERM, before the remaining streams end with an error."""


class Settings(Destination):
    """wiremend's configuration."""

    listen: Annotated[Text, AfterValidator(_address)] = "127.0.0.1:8400"
    """The address to listen on."""
    ca_file: str | None = None
    """A PEM file with further certificate authorities for HTTPS upstreams."""
    api_keys: tuple[Annotated[SecretStr, AfterValidator(_client_key)], ...] = ()
    """If any, clients must send one, in any protocol's way. `${NAME}` reads a variable."""
    allowed_hosts: Words = ()
    """Host names to accept beside loopback ones; globs are allowed. Checked on loopback, or if any are listed."""
    log_format: Literal["text", "json"] = "text"
    """The form of log lines."""
    inspect: bool = False
    """Keep recent exchanges, with their text, in memory for the inspector."""
    store: Annotated[Text, BeforeValidator(_false_as_off, json_schema_input_type=str | bool)] | None = None
    """Where Responses are stored: a SQLite file, `memory`, `off`, or a Redis URL. By default, in the state folder."""
    limits: Limits = Field(default_factory=Limits)
    """Bounds on size and load."""
    timeouts: Timeouts = Field(default_factory=Timeouts)
    """Bounds on waiting."""
    models: tuple[Rule, ...] = ()
    """Rules by model name. The first match applies."""
    families: dict[str, Family] = {}
    """Further model families."""
    formats: dict[str, Format] = {}
    """Further tool formats."""

    _is_found: bool = PrivateAttr(default=False)

    @property
    def is_found(self) -> bool:
        """Nobody has named the upstream, so no key is meant for it."""
        return self._is_found

    def as_found(self) -> Self:
        settings = self.model_copy()
        settings._is_found = True
        return settings

    @model_validator(mode="after")
    def _is_no_loop(self) -> Self:
        if f"http://{self.listen}" in (self.upstream, *(rule.upstream for rule in self.models)):
            raise ValueError(f"the upstream is wiremend's own address, {self.listen}")
        return self

    @property
    def destinations(self) -> list[Destination]:
        return [place for place in (self, *self.models) if place.names_engine]

    @property
    def client_keys(self) -> list[str]:
        return [_expand(key) for key in self.api_keys]

    @property
    def key_variables(self) -> frozenset[str]:
        """The environment variables that hold a key."""
        in_keys = ("".join(name) for key in self.api_keys for name in _VARIABLE.findall(key.get_secret_value()))
        return frozenset(filter(None, (*in_keys, *(place.upstream_key_env for place in (self, *self.models)))))

    def upstream_key(self) -> str | None:
        return None if self._is_found else _key_in(self.upstream_key_env or "WIREMEND_UPSTREAM_KEY")

    def rule_for(self, model: str) -> Rule:
        return next((rule for rule in self.models if rule.matches(model)), NO_RULE)


NO_RULE = Rule.model_construct(match=("*",))
