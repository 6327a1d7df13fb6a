"""The bindings that a tool may declare inline."""

from typing import Any

from fanfold.abl.lines import Line
from fanfold.abl.program import (
    Binding,
    HttpBinding,
    McpBinding,
    RetryPolicy,
    SearchBinding,
    UnsupportedBinding,
)
from fanfold.abl.reading import scalars
from fanfold.abl.reading.context import BlockValues, Context
from fanfold.abl.reading.tables import Reader, Table

_RETRY_POLICY = Table(
    "retry_policy",
    {
        "strategy": scalars.choice("fixed exponential"),
        "delay=initial_delay_ms": scalars.duration,
        "multiplier": scalars.number(1),
        "max_delay=max_delay_ms": scalars.duration,
        "retries=max_retries": scalars.count,
        "jitter": lambda cx, line: scalars.choice("none full")(cx, line) == "full",
    },
    case="camel",
)
_BREAKER = Table(
    "circuit_breaker",
    {"breaker_threshold=threshold": scalars.positive, "breaker_reset=reset_ms": scalars.duration},
    case="camel",
)
_AUTH_CONFIG = Table(
    "auth_config",
    {
        **dict.fromkeys(["token", "header_name", "token_url"], scalars.text),
        **dict.fromkeys(["client_id", "client_secret"], scalars.text),
        "scopes": lambda cx, line: " ".join(scalars.texts(cx, line)),
    },
    case="camel",
)


_HTTP: dict[str, Reader] = {
    "endpoint": scalars.name,
    "method": scalars.choice("get post put patch delete", "FF_INVALID_VALUE"),
    "headers": scalars.text_map,
    "query_params": scalars.text_map,
    "body_type": scalars.choice("json form xml text"),
    "body_mode": scalars.choice("auto none"),
    "body_template/body": scalars.text,
    "auth": scalars.lowered,
    "auth_config": lambda cx, line: dict(_AUTH_CONFIG(cx, line)),
    "retry": scalars.count,
    "retry_delay": scalars.duration,
    "retry_policy": _RETRY_POLICY,
    "rate_limit": scalars.positive,
    "circuit_breaker": _BREAKER,
}
_SEARCH: dict[str, Reader] = {
    "index_id": scalars.name,
    "kb_name": scalars.name,
    "search_instructions": scalars.text,
}
KEYS: dict[str, Reader] = {
    **_HTTP,
    **_SEARCH,
    "type": scalars.lowered,
    "server": scalars.name,
    "server_tool/tool": scalars.name,
    **dict.fromkeys(["runtime", "code", "memory_mb"], scalars.data),
}
DEFAULTS = Table(
    "a tool file's defaults",
    {
        "base_url": scalars.name,
        "timeout": scalars.duration,
        **{key: _HTTP[key] for key in ("auth", "auth_config", "headers", "rate_limit")},
        **{key: _HTTP[key] for key in ("retry", "retry_delay", "retry_policy")},
    },
)
_ATTRIBUTES = [key.partition("/")[0] for key in KEYS]
_ADVICE = "bind it in fanfold.toml, or write a function of that name in tools.py"


def binding(
    cx: Context, name: str, head: Line, found: BlockValues, defaults: BlockValues
) -> Binding | None:
    """Take the binding's keys out of `found`."""
    keys = {key: found.pop(key) for key in _ATTRIBUTES if key in found}
    implied = "http" if "endpoint" in keys else "mcp" if "server" in keys else None
    kind = keys.pop("type", implied or ("sandbox" if "code" in keys else None))
    for key in [key for key in _SEARCH if key in keys and kind != "searchai"]:
        del keys[key]
        cx.unsupported(found.lines[key], f"`{key}` on this tool", "add `type: searchai`")
    if kind is None:
        for key in keys:
            cx.unsupported(
                found.lines[key], f"`{key}` on a tool with no `type`", "add `type: http`"
            )
        return None
    for key in {"http": ("endpoint", "method"), "mcp": ("server",)}.get(kind, ()):
        if key not in found.lines or not found.lines[key].value:
            cx.missing(head, f"{kind} tool `{name}`", key)
    if kind == "http":
        return _http(keys, defaults)
    if kind == "mcp":
        server, tool = keys.get("server", ""), keys.get("server_tool", name)
        return McpBinding(server=server, tool=tool, headers=keys.get("headers", {}))
    if kind == "searchai":
        return _search(cx, name, keys, found)
    return _unsupported(cx, name, kind, found.lines.get("type", head))


def _http(own: dict[str, Any], defaults: BlockValues) -> HttpBinding:
    keys = defaults | own | {"headers": defaults.get("headers", {}) | own.get("headers", {})}
    endpoint = keys.get("endpoint", "")
    if "base_url" in keys and "://" not in endpoint and not endpoint.startswith("{{"):
        endpoint = f"{keys['base_url'].rstrip('/')}/{endpoint.lstrip('/')}"
    retry = {"retries": keys.get("retry", 0), "delay": keys.get("retry_delay")}
    plain = ("headers", "query_params", "auth", "auth_config", "rate_limit")
    return HttpBinding(
        endpoint=endpoint,
        method=keys.get("method", "get").upper(),
        retry=RetryPolicy(**(retry | keys.get("retry_policy", {}))),
        **keys.get("circuit_breaker", {}),
        **{key: value for key, value in keys.items() if key in plain or key.startswith("body_")},
    )


def _search(cx: Context, name: str, keys: dict[str, Any], found: BlockValues) -> SearchBinding:
    """Its instructions join the description, for the model that writes the query."""
    if instructions := keys.get("search_instructions"):
        found["description"] = f"{found.get('description', '')}\n{instructions}".strip()
    names = (name, *(keys[key] for key in ("index_id", "kb_name") if key in keys))
    advice = f"add [knowledge.{name}] to fanfold.toml, or a function `{name}` to tools.py"
    if not any(each in cx.options.bound_tools for each in names):
        message = "a `searchai` index is the vendor's service, which fanfold does not reach"
        cx.report("FF_UNSUPPORTED", found.lines["type"].value_at, message, advice)
    return SearchBinding(names=names, advice=advice)


def _unsupported(cx: Context, name: str, kind: str, line: Line) -> UnsupportedBinding:
    code, message, advice = "FF_UNSUPPORTED", f"fanfold does not run `{kind}` tools", _ADVICE
    if kind == "sandbox":
        code = "FF_SANDBOX_REFUSED"
        message = "fanfold does not run `sandbox` code, because it cannot isolate it"
        advice = f"move the code to a function named `{name}` in tools.py"
    if name not in cx.options.bound_tools:
        cx.report(code, line.value_at, message, cx.suggest(kind, ("http", "mcp")) or advice)
    return UnsupportedBinding(type=kind, advice=advice)
