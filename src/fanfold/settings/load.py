"""The file, the environment and the caller's overrides, made into one `Settings`."""

import ipaddress
import os
from collections.abc import Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from pathlib import Path
from typing import Any

from fanfold.settings.origins import origin_fault, origin_of
from fanfold.settings.reader import Key, SettingsFault, SettingsReader, snake_case, suggestion
from fanfold.settings.schema import ServerSettings, Settings
from fanfold.settings.source import BadSettings, FileProblem, Source, read_source

_ENVIRONMENT = {
    "FANFOLD_MODEL": ("model",),
    "FANFOLD_STORE": ("store",),
    "FANFOLD_TEMPORAL": ("cluster", "temporal"),
}
_NAMED = (
    "models",
    "tools",
    "knowledge",
    "lookup_tables",
    "mcp",
    "connections",
    "remotes",
    "config",
)
_MOST_FAULTS = 20
_OWN_FIELDS = {"model", "messages", "input", "system", "instructions", "tools", "stream"}


def load_settings(
    folder: str | Path | None = None, overrides: Mapping[str, Any] | None = None
) -> Settings:
    """The settings of `folder`, by default the working directory.

    `overrides` takes the file's keys and beats the environment, which beats the file. Tables
    merge, and a None counts as not given. Raises `SettingsError`, which lists every fault.
    """
    given = {key: value for key, value in (overrides or {}).items() if value is not None}
    sources = [read_source(Path(folder or ".")), *_environment(), Source("settings", given)]
    data: dict[str, Any] = {}
    for source in sources:
        data = _merged(data, source.data)
    reader = SettingsReader()
    settings: Settings | None = reader.read(Settings, data)
    faults = reader.faults if settings is None else list(_conflicts(settings))
    if settings is None or faults:
        raise BadSettings([_located(fault, sources) for fault in faults[:_MOST_FAULTS]])
    effective = _effective(settings, data)
    warnings = [_located(fault, sources) for fault in _idle_keys(settings, effective, data)]
    return replace(effective, warnings=tuple(warnings))


def _environment() -> Iterator[Source]:
    for variable, key in _ENVIRONMENT.items():
        value: Any = os.environ.get(variable, "").strip()
        if value:
            for part in reversed(key):
                value = {part: value}
            yield Source(variable, value)


def _merged(
    under: Mapping[str, Any], over: Mapping[str, Any], *, exact: bool = False
) -> dict[str, Any]:
    """A key replaces itself in any spelling, but for the `exact` names that users choose."""
    merged = dict(under)
    spelled = {} if exact else {snake_case(key): key for key in under}
    for key, value in over.items():
        if value is not None:
            old = merged.pop(key if key in under else spelled.get(snake_case(key), key), None)
            both = isinstance(old, Mapping) and isinstance(value, Mapping)
            merged[key] = _merged(old, value, exact=exact or key in _NAMED) if both else value
    return merged


def _conflicts(settings: Settings) -> Iterator[SettingsFault]:
    """What is wrong between keys that are each well formed."""
    if (own := settings.name) is not None and not (0 < len(own) <= 256 and own.isprintable()):
        yield SettingsFault(
            ("name",), "`name` is 1 to 256 printable characters", 'write name = "shop"'
        )
    for name, model in settings.models.items():
        for option in sorted(_OWN_FIELDS & model.options.keys()):
            message = (
                f"`models.{name}.options` cannot set `{option}`, which each call has its own of"
            )
            yield SettingsFault(("models", name, "options", option), message, "remove it")
    for name, server in settings.mcp.items():
        if (server.command is None) == (server.url is None):
            message = f"`mcp.{name}` needs a `command` or a `url`"
            yield SettingsFault(("mcp", name), message, "give exactly one of them")
    for name, binding in settings.tools.items():
        if binding.type == "mcp" and binding.server not in settings.mcp:
            fix = suggestion(binding.server, settings.mcp) if settings.mcp else None
            message = f"unknown MCP server `{binding.server}`"
            yield SettingsFault(
                ("tools", name, "server"), message, fix or f"add [mcp.{binding.server}]"
            )
    for key, url in _urls(settings):
        if url is not None and not url.lower().startswith(("http://", "https://", "{{")):
            message = f"`{'.'.join(key)}` is not a web address"
            yield SettingsFault(key, message, "start it with https:// or http://")
    yield from _server_faults(settings.server)


def _server_faults(server: ServerSettings) -> Iterator[SettingsFault]:
    for text in server.origins:
        if (fault := origin_fault(text)) is not None:
            message = f'"{text:.100}" in `server.origins` {fault[0]}'
            yield SettingsFault(("server", "origins"), message, fault[1])
    for text in server.trusted_proxies:
        try:
            ipaddress.ip_network(text, strict=False)
        except ValueError:
            message = f'"{text:.100}" in `server.trusted_proxies` is not an IP address'
            fix = 'write one such as "127.0.0.1", or a network such as "10.0.0.0/8"'
            yield SettingsFault(("server", "trusted_proxies"), message, fix)


def _urls(settings: Settings) -> Iterator[tuple[Key, str | None]]:
    yield ("public_url",), settings.public_url
    keys = {"models": "base_url", "tools": "endpoint", "mcp": "url", "connections": "webhook"}
    for table, key in keys.items():
        for name, entry in getattr(settings, table).items():
            yield (table, name, key), getattr(entry, key, None)


def _located(fault: SettingsFault, sources: list[Source]) -> FileProblem:
    source = next((each for each in reversed(sources) if each.holds(fault.key)), sources[0])
    fix = _other_table(fault) or fault.help
    return FileProblem(source.name, source.line_of(fault.key), fault.message, fix)


def _other_table(fault: SettingsFault) -> str | None:
    """The commonest slip in TOML is a good key under the wrong heading."""
    if not fault.message.startswith("unknown key"):
        return None
    name = snake_case(fault.key[-1])
    if len(fault.key) > 1 and name in {each.name for each in fields(Settings)}:
        return f"move `{name}` to the top of the file, above the first [table]"
    for table in fields(Settings) if len(fault.key) <= 2 else ():
        if is_dataclass(table.type) and name in {each.name for each in fields(table.type)}:
            return f"move `{name}` under [{table.name}]"
    return None


def _effective(settings: Settings, data: Mapping[str, Any]) -> Settings:
    """Fill in what depends on there being a model. What needs one and has none steps down."""
    model = settings.model or None
    pipeline = replace(settings.pipeline, model=settings.pipeline.model or model)
    detector = settings.detector if _written(data, "detector") else "model"
    merge = settings.runtime.merge if _written(data, "runtime", "merge") else "model"
    runtime = replace(settings.runtime, merge="join" if model is None else merge)
    if not _written(data, "runtime", "delegate_timeout"):
        runtime = replace(runtime, delegate_timeout=runtime.timeout)
    origins = tuple(filter(None, map(origin_of, settings.server.origins)))
    return replace(
        settings,
        server=replace(settings.server, origins=origins),
        model=model,
        detector="local" if pipeline.model is None else detector,
        pipeline=pipeline,
        runtime=runtime,
    )


def _idle_keys(
    asked: Settings, effective: Settings, data: Mapping[str, Any]
) -> Iterator[SettingsFault]:
    how = "set `model` in fanfold.toml, or pass --model"
    # A cascade with nothing to pass messages on to is no fault: it is ready for `--model`.
    if asked.detector == "model" != effective.detector and (key := _written(data, "detector")):
        message = f'detector = "{asked.detector}" has no model, so the local one works alone'
        yield SettingsFault(key, message, how)
    if asked.runtime.merge != effective.runtime.merge and (
        key := _written(data, "runtime", "merge")
    ):
        yield SettingsFault(key, 'merge = "model" has no model, so answers are joined', how)
    for name in () if asked.pipeline.enabled else ("mode", "tool_filter", "keyword_veto"):
        if key := _written(data, "pipeline", name):
            message = f"`{'.'.join(key)}` has no effect while the pipeline is off"
            yield SettingsFault(key, message, "set `enabled = true` under `[pipeline]`")
    if key := _written(data, "pipeline", "parent_return", "ignore_ambiguous"):
        yield SettingsFault(key, f"`{'.'.join(key)}` has no effect in fanfold", "remove it")


def _written(data: Mapping[str, Any], *key: str) -> Key:
    """`key` as it is spelled in `data`, or () if it is not given."""
    spelled = []
    for part in key:
        found = next((name for name in data if snake_case(name) == part), None)
        if found is None:
            return ()
        spelled.append(found)
        data = data[found]
    return tuple(spelled)
