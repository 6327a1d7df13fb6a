"""What `redact`, `filter` and `fix` do to a text that breaks a guardrail."""

import re
import unicodedata
from collections.abc import Callable
from typing import TypeAlias

from fanfold.abl.expressions.env import Env
from fanfold.abl.expressions.inspection import redact_pii
from fanfold.abl.expressions.operators import MAX_SIZE
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.expressions.values import Json, to_text
from fanfold.abl.program import Guardrail

Edit: TypeAlias = Callable[[str], str]

REDACTED = "[REDACTED]"
DEFAULT_LENGTH = 500
_WORD = re.compile(r"[^\s,;!?\"()]*[^\s,;!?\"().:]|[.:]+")
_SENTENCE_END = re.compile(r"(?<=[.!?] )|(?<=\n)")
_MARKUP = r"(?is)<script\b.*?</script>|<style\b.*?</style>|<!--.*?-->|</?[a-z][^<>]*>"


def removals(action: str, offends: Callable[[str], bool]) -> list[Edit]:
    """List ways to take the offence out of a text, the gentlest first."""

    def words(text: str) -> str:
        return _WORD.sub(lambda word: REDACTED if offends(word[0]) else word[0], text)

    def sentences(text: str) -> str:
        gap = f"{REDACTED} " if action == "redact" else ""
        return "".join(gap if offends(part) else part for part in _SENTENCE_END.split(text)).strip()

    if action == "filter":
        return [sentences]
    return [redact_pii, words, lambda text: words(redact_pii(text)), sentences]


def fix(rail: Guardrail, bind: Callable[[str], Env]) -> Edit | None:
    """The guardrail's `fix_strategy`, or None if it has no usable one."""
    match rail.fix_strategy:
        case "truncate":
            return lambda text: text[: rail.max_length or DEFAULT_LENGTH]
        case "strip_html":
            return lambda text: Regex(_MARKUP).replace(text, "", max(len(text), MAX_SIZE))
        case "redact_pii":
            return redact_pii
        case "normalize":
            return lambda text: " ".join(unicodedata.normalize("NFKC", text).split())
        case "custom" if (expression := rail.fix_expression) is not None:
            return lambda text: to_text(expression.evaluate(bind(text)))
    return None


def edited(content: Json, edit: Edit) -> Json:
    """Return `content` with each text in it edited."""
    match content:
        case str():
            return edit(content)
        case dict():
            return {key: edited(value, edit) for key, value in content.items()}
        case list():
            return [edited(item, edit) for item in content]
    return content
