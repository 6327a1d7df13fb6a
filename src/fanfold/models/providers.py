"""Resolving a model's name and the environment to an endpoint."""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, Literal, TypeAlias
from urllib.parse import parse_qsl, unquote, urlsplit

from fanfold.common.suggestions import closest_match
from fanfold.engine.errors import SettingsError
from fanfold.engine.extras import needs_extra
from fanfold.engine.redaction import keep_secret, names_a_credential
from fanfold.models import families
from fanfold.models.prices import Price
from fanfold.models.protocol import Model

Api: TypeAlias = Literal["chat", "responses"]


@dataclass(frozen=True, slots=True)
class ModelConfig:
    """The keys of `[models.NAME]`. Of these, a `Model` object takes only the limits and price."""

    model: str | Model
    base_url: str | None = None
    api_key_env: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    requests_per_minute: float | None = None
    tokens_per_minute: float | None = None
    api: Api | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    price: Price | None = None
    api_key: str | None = field(default=None, repr=False)  # given in code, never in a file

    def __post_init__(self) -> None:
        _keep_key(self.api_key)


@dataclass(frozen=True, slots=True)
class _Provider:
    url: str | None
    url_variables: tuple[str, ...]
    key_variables: tuple[str, ...]


PROVIDERS = {
    "openai": _Provider(
        "https://api.openai.com/v1", ("OPENAI_BASE_URL", "OPENAI_API_BASE"), ("OPENAI_API_KEY",)
    ),
    "anthropic": _Provider(
        "https://api.anthropic.com",
        ("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"),
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ),
    "gemini": _Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        ("GEMINI_BASE_URL",),
        ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ),
    "ollama": _Provider(
        "http://127.0.0.1:11434",
        ("OLLAMA_BASE_URL", "OLLAMA_API_BASE", "OLLAMA_HOST"),
        ("OLLAMA_API_KEY",),
    ),
    "openrouter": _Provider(
        "https://openrouter.ai/api/v1",
        ("OPENROUTER_BASE_URL", "OPENROUTER_API_BASE"),
        ("OPENROUTER_API_KEY",),
    ),
    "groq": _Provider(
        "https://api.groq.com/openai/v1", ("GROQ_BASE_URL", "GROQ_API_BASE"), ("GROQ_API_KEY",)
    ),
    "mistral": _Provider(
        "https://api.mistral.ai/v1", ("MISTRAL_BASE_URL", "MISTRAL_API_BASE"), ("MISTRAL_API_KEY",)
    ),
    "azure": _Provider(
        None,
        ("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE"),
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN"),
    ),
}
_ELSEWHERE = _Provider(None, (), ())
# A server that checks no key is given a word such as "anything", which replies use too.
_PLACEHOLDER_KEY = re.compile("[a-z]{1,11}")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
Wire: TypeAlias = Literal["openai", "anthropic", "litellm"]


@dataclass(frozen=True, slots=True)
class Target:
    """Where a model is reached. `name` is the user's for it, and `model` the provider's."""

    name: str
    provider: str
    model: str
    url: str | None = field(repr=False)
    key: str | None = field(repr=False)
    key_variable: str | None
    headers: Mapping[str, str] = field(repr=False)
    api: Api | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    own_server: bool = False

    @property
    def is_openai(self) -> bool:
        """Whether the model is one of OpenAI's, whoever serves it."""
        return self.provider == "azure" or families.OPENAI.match(self.model) is not None

    @property
    def wire(self) -> Wire:
        if self.provider not in PROVIDERS:
            return "litellm"
        return "anthropic" if self.provider == "anthropic" else "openai"

    @property
    def place(self) -> str:
        """The address with no credentials or query, to show in messages."""
        parts = urlsplit(self.url or "")
        host = parts.netloc.rpartition("@")[2]
        return f"{parts.scheme}://{host}{parts.path}" if host else "its provider"


def variables(config: ModelConfig) -> tuple[str, ...]:
    """Return the environment variables that decide where this model is."""
    if not isinstance(config.model, str):
        return ()
    known = PROVIDERS.get(split_name(config.model)[0], _ELSEWHERE)
    keys = (config.api_key_env,) if config.api_key_env else known.key_variables
    return (*known.url_variables, *keys)


def keep_keys(configs: Iterable[ModelConfig]) -> None:
    """Register every key that is set as a secret, whether or not its model has been called."""
    usual = [name for provider in PROVIDERS.values() for name in provider.key_variables]
    for variable in (*usual, *(config.api_key_env for config in configs if config.api_key_env)):
        _keep_key(os.environ.get(variable))


def _keep_key(key: str | None) -> None:
    if key and not _PLACEHOLDER_KEY.fullmatch(key.strip()):
        keep_secret(key.strip())


def locate(name: str, config: ModelConfig) -> Target:
    """Find where a model is reached.

    Raises `SettingsError` if the model cannot be called as things stand.
    """
    assert isinstance(config.model, str)
    provider, model = split_name(config.model)
    known = PROVIDERS.get(provider, _ELSEWHERE)
    if not model:
        raise SettingsError(f"model {config.model!r} lacks a name; write it as openai/gpt-6-luna")
    if known is _ELSEWHERE and find_spec("litellm") is None:
        raise SettingsError(_not_built_in(config.model, provider))
    url_variable, url = (
        ("base_url", config.base_url) if config.base_url else _first_set(known.url_variables)
    )
    usual = url if provider == "azure" and not config.base_url else known.url
    own_server = url is not None and url.rstrip("/") != (usual or "").rstrip("/")
    if url is None and provider == "azure":
        raise SettingsError(f"model {name} needs an address: set {url_variable}")
    key_variable, key = _first_set(
        (config.api_key_env,) if config.api_key_env else known.key_variables
    )
    if config.api_key:
        key_variable, key = "api_key", config.api_key.strip()
    needs_none = own_server or provider == "ollama" or known is _ELSEWHERE
    if key is None and (config.api_key_env or not needs_none):
        raise SettingsError(f"model {name} needs a key: set {key_variable}")
    if key is not None and not (key.isascii() and key.isprintable()):
        raise SettingsError(f"{key_variable} holds a character that no key has; paste it again")
    url = known.url if url is None else _checked_url(url, provider, f"{url_variable} of {name}")
    headers = _checked_headers(name, config.headers)
    _keep_key(key)
    access = url, key, key_variable, headers
    target = Target(name, provider, model, *access, config.api, config.options, own_server)
    if config.api is not None and target.wire != "openai":
        raise SettingsError(f"`api` of model {name} is only for OpenAI's two APIs; remove it")
    return target


def split_name(name: str) -> tuple[str, str]:
    """Return the provider, empty if a bare name implies none, and its name for the model."""
    name = name.strip()
    provider, slash, model = name.partition("/")
    if slash:
        return provider.lower().replace("ollama_chat", "ollama"), model
    if families.OPENAI.match(name) or name.startswith("gpt-"):
        return "openai", name
    return ("anthropic" if name.startswith("claude-") else ""), name


def _not_built_in(name: str, provider: str) -> str:
    near = closest_match(provider, PROVIDERS, cutoff=0.7)
    guess = f" Did you mean {near}/{name.partition('/')[2]}?" if near else ""
    return (
        f"no built-in provider serves model {name!r}.{guess} Write provider/name with one of "
        f"{', '.join(PROVIDERS)}; or define it under [models.NAME]. Any other provider "
        f"{needs_extra('litellm')}"
    )


def _first_set(names: tuple[str, ...]) -> tuple[str | None, str | None]:
    """Return the first of these variables that has a value, or else the first one and None."""
    for name in names:
        if value := os.environ.get(name, "").strip():
            return name, value
    return next(iter(names), None), None


def _checked_url(url: str, provider: str, source: str) -> str:
    if provider == "ollama" and "://" not in url:  # OLLAMA_HOST is a host, with or without a port
        url = f"http://{url}" if re.search(r":\d+(/|$)", url) else f"http://{url}:11434"
    try:
        parts = urlsplit(url.strip())
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound:
        raise SettingsError(f"{source} is not an address such as https://host:port/v1")
    query = [value for key, value in parse_qsl(parts.query) if names_a_credential(key)]
    for secret in (parts.password or "", unquote(parts.password or ""), *query):
        keep_secret(secret)
    return parts._replace(path=parts.path.rstrip("/")).geturl()


def _checked_headers(name: str, headers: Mapping[str, str]) -> dict[str, str]:
    for header, value in headers.items():
        if not (_HEADER_NAME.fullmatch(header) and value.isascii() and value.isprintable()):
            raise SettingsError(f"header {header!r} of model {name} must be one line of ASCII")
        if names_a_credential(header):
            keep_secret(value.strip().rpartition(" ")[2])
    return dict(headers)
