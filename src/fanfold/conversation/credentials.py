"""The credentials in a host's `context`, and the form in which a context is stored."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from fanfold.abl.program import tools as abl
from fanfold.conversation.services import Services
from fanfold.engine.codec import dumps
from fanfold.engine.issued_tokens import keep_issued
from fanfold.engine.journal import ConversationInfo
from fanfold.engine.redaction import keep_for_run, names_a_credential, run_secrets, scrub
from fanfold.engine.secret_refs import from_stored, has_references, to_stored
from fanfold.tools.bindings import HttpBinding

# Narrower than a header's name: a context is full of data such as `passenger` or `session_id`.
_CREDENTIAL = re.compile(
    r"(?:token|secret|password|passwd|passphrase|credential|cookie|jwt|bearer|authorization"
    r"|(?:api|access|private|secret|auth|session)key)s?$"
)
_SCHEME = re.compile(r"bearer \S{8,}", re.IGNORECASE)
_FROM_CALLER = re.compile(r"\{\{\s*caller\.([\w.-]+)\s*\}\}")
_FROM_ARGUMENT = re.compile(r"\{\{\s*(?:input\.)?(\w+)\s*\}\}")


def keep_credentials(services: Services, context: Mapping[str, Any]) -> None:
    """Treat the context's credentials as secrets for the rest of the run."""
    for credential in _credentials(services, context):
        keep_for_run(credential)
        if _SCHEME.fullmatch(credential):
            keep_for_run(credential.partition(" ")[2])


def keep_variables(services: Services, variables: Mapping[str, Any]) -> None:
    """As `keep_credentials`, but a model may pass these on, as it may any variable."""
    for credential in _credentials(services, variables):
        keep_issued(credential, "held")


def token_names(services: Services) -> frozenset[str]:
    """The keys of a tool's result that hold what another tool is likely to send as a credential."""

    def find() -> frozenset[str]:
        sent = (template for name, template in _sent(services) if _is_credential(name))
        parameters = {each for template in sent for each in _FROM_ARGUMENT.findall(template)}
        return frozenset(parameters and {"token", *parameters})

    return services.derive("token names", find)


def stored_context(services: Services, context: Mapping[str, Any]) -> dict[str, Any]:
    """The context with its credentials encrypted. `from_stored` reads it."""
    with run_secrets():
        keep_credentials(services, context)
        stored = to_stored(dumps(context), credentials=set(_credentials(services, context)))
    return dict(json.loads(stored))


def scrub_for(stored: ConversationInfo, text: str) -> str:
    """A text that comes outside any turn, without the credentials that its conversation holds."""
    with run_secrets():
        for part in filter(None, (stored.profile, stored.state)):
            from_stored(part)  # which makes them known
        return scrub(text)


def encrypt_exposed(services: Services, stored: Mapping[str, Any]) -> dict[str, Any]:
    """A store's `EncryptContext`."""
    entries = credential_entries(services, stored)
    exposed = {name: value for name, value in entries.items() if not has_references(dumps(value))}
    keep_credentials(services, exposed)
    return stored_context(services, exposed)


def credential_entries(services: Services, context: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value for name, value in context.items() if any(_credentials(services, {name: value}))
    }


def _credentials(services: Services, context: Mapping[str, Any]) -> Iterator[str]:
    if not context:
        return iter(())
    sent = services.derive("credential paths", lambda: frozenset(_sent_as_credentials(services)))

    def search(value: Any, path: str, secret: bool) -> Iterator[str]:
        if isinstance(value, Mapping):
            for name, item in value.items():
                inner = f"{path}.{name}" if path else name
                named = _is_credential(name)
                # Beside its secret, a `token` object has such things as a scope and an expiry.
                inherits = secret and (path.endswith("s") or name == "value")
                yield from search(item, inner, named or inherits or inner in sent)
        elif isinstance(value, list):
            for item in value:
                yield from search(item, path, secret)
        elif isinstance(value, str) and value and (secret or _SCHEME.fullmatch(value)):
            yield value

    return search(context, "", False)


def _sent_as_credentials(services: Services) -> Iterator[str]:
    """The paths that an HTTP tool sends as its token, or under a credential's name."""
    for name, template in _sent(services):
        if names_a_credential(name):
            yield from _FROM_CALLER.findall(template)


def _sent(services: Services) -> Iterator[tuple[str, str]]:
    """The name and template of each header, query parameter and token of an HTTP tool."""
    agents = services.program.agents.values()
    inline = [tool.binding for agent in agents for tool in agent.tools.values()]
    for binding in (*services.settings.tools.values(), *inline):
        if isinstance(binding, HttpBinding):
            token = binding.auth_config.token
        elif isinstance(binding, abl.HttpBinding):
            token = binding.auth_config.get("token")
        else:
            continue
        yield from [*binding.headers.items(), *binding.query_params.items(), ("token", token or "")]


def _is_credential(name: str) -> bool:
    return _CREDENTIAL.search(re.sub(r"[\W_]", "", name.lower())) is not None
