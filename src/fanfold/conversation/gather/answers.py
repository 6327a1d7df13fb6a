"""Reading a message as the answer to one question, or as a correction, with no model."""

import re
from collections.abc import Sequence

from fanfold.abl.expressions.values import Json
from fanfold.abl.program import Field
from fanfold.conversation.gather.dates import DATE
from fanfold.conversation.gather.fields import is_free, kind_of, label, options_of
from fanfold.conversation.gather.locale import CustomerLocale
from fanfold.conversation.gather.matching import find, items, preferences, shaped, spot
from fanfold.conversation.gather.values import match_option, read_boolean
from fanfold.conversation.rules.codes import find_codes
from fanfold.intents.wording import is_filler, is_pleasantry, yes_or_no

_CODE_NAME = re.compile(r"\b(?:id|number|num|no|code|ref|reference|pin|iban|sku|ssn|zip|otp|cvv)$")
_CODE_PROMPT = re.compile(r"(?<!house )\b(?:id|number(?! of)|code|reference|digits)\b(?! and)")
_TAKES_QUESTIONS = re.compile(r"\b(?:question|query|inquiry|enquiry|request|message)\b")
_QUESTION = re.compile(
    r"\?[\s!]*+$|^(?:(?:why|what|where|how|which|who) (?:do|does|is|are|can|would|should)"
    r"|(?:can|could|do|would) (?:you|i))\b",
    re.IGNORECASE,
)
_SHRUG = re.compile(
    r"(?:sorry,? )?(?:i(?:['’]m| am)? )?(?:(?:do not|don['’]?t|can['’]?t|cannot) "
    r"(?:know|have|remember|find)(?: it| that| one)?|not sure|no idea|dunno|forgot(?: it)?"
    r"|(?:hold|hang) on|wait|(?:one|just a) (?:moment|second|sec)|let me (?:check|look|see))\W*",
    re.IGNORECASE,
)
_OPENER = re.compile(r"(?:(?:yes|yeah|no|sure|ok|okay|oh|hi|hello|sorry|actually)[,!.] )+", re.I)
_IT_IS = re.compile(r"(?:(?:it|that|this)(?:['’]?s| is| was)|i(?:['’]m| am)) ", re.IGNORECASE)
_CLOSER = re.compile(r"[,.]? (?:please|thanks|thank you)[.!]?$", re.IGNORECASE)
_TIME_OF_DAY = frozenset({"morning", "afternoon", "evening"})
_SECOND_THOUGHT = re.compile(
    r"\b(?:actually|instead|make (?:it|that)|change|update|correct\w*|meant|should be|sorry)\b"
    r"|^no\b",
    re.IGNORECASE,
)
_CHANGE = re.compile(
    r"\b(?:(?:change|update|correct|set) (?:the |my )?([\w ]{1,40}?) to"
    r"|(?:actually|no|sorry),? (?:the|my) ([\w ]{1,40}?) (?:is|should be)) (?!wrong|not\b)",
    re.IGNORECASE,
)


def read_locally(
    open_: Sequence[Field],
    filled: Sequence[Field],
    asked: Field | None,
    text: str,
    locale: CustomerLocale,
) -> dict[str, Json]:
    """Candidates for the `open_` fields, and for `filled` ones that the message corrects."""
    if change := _named_change([*filled, *open_], text, locale):
        return change
    others = [field for field in open_ if field is not asked]
    rethinks = bool(_SECOND_THOUGHT.search(text))
    # Any sentence may hold a number, so one replaces another only when the wording says so.
    others += [field for field in filled if rethinks or field.pattern or kind_of(field) != "number"]
    if asked is None:
        return (_new_code(filled, text) if rethinks else {}) or spot(others, text, locale)[0]
    value, rest = answer(asked, text, locale)
    if value is not None and not (rethinks and is_free(asked) and not rest):
        return spot(others, rest, locale)[0] | {asked.name: value}
    if rethinks and (found := _new_code(filled, text) or spot(filled, text, locale)[0]):
        return found
    if value is not None:
        return {asked.name: value}
    found, rest = spot(others, _bare(asked, text), locale)
    if found and not is_filler(rest):
        return found
    return {} if is_no_answer(asked, text) else _attempt(asked, text)


def answer(field: Field, text: str, locale: CustomerLocale) -> tuple[Json, str]:
    """The value that a message gives for the field asked, or None; and what else it says."""
    bare = _bare(field, text)
    if kind_of(field) == "boolean":
        first, _, rest = text.replace(". ", ",", 1).partition(",")
        whole = read_boolean(text)
        return (read_boolean(first), rest) if whole is None else (whole, "")
    if option := match_option(field, options_of(field), bare.rstrip(".!")):
        return option, ""
    if field.preferences and (options_of(field) or not is_no_answer(field, text)):
        return preferences(field, bare) or None, ""
    values, rest = find(field, text, locale)
    if values or not is_free(field):
        return shaped(field, values, text), rest
    if wants_code(field):
        return _code(field, text, bare)
    if is_no_answer(field, text):
        return None, text
    if field.list or field.range:
        parts = items(re.sub(r"^(?:between|from) ", "", bare).replace(" to ", ",", field.range))
        return shaped(field, parts, ""), ""
    if not _allows(field, bare) and len(codes := _allowed(field, find_codes(text))) == 1:
        return codes[0], text.replace(codes[0], " ")
    return bare, ""


def wants_code(field: Field) -> bool:
    """Whether a string field asks for an id or a number."""
    prompt = field.prompt.source.lower()
    named = _CODE_NAME.search(label(field)) or _CODE_PROMPT.search(prompt)
    return bool(named) and field.type not in ("text", "free_text")


def is_no_answer(field: Field, text: str) -> bool:
    """Whether a message is a pleasantry, a shrug or a question back."""
    text = text.strip()
    if not any(map(str.isalnum, text)) or _SHRUG.fullmatch(text):
        return True
    if is_pleasantry(text):
        return text.lower() not in _TIME_OF_DAY
    takes_questions = field.type == "free_text" or _TAKES_QUESTIONS.search(label(field))
    return not takes_questions and bool(_QUESTION.search(text))


def _attempt(field: Field, text: str) -> dict[str, Json]:
    """The whole message, for the field's checks to accept or to reject with their reason."""
    return {} if is_free(field) and not field.validation else {field.name: _bare(field, text)}


def _bare(field: Field, text: str) -> str:
    """An answer without the words around it, such as "Sure, my name is" and "thanks"."""
    text = text.strip()
    if field.type in ("text", "free_text"):
        return text
    bare = _CLOSER.sub("", text[opener.end() :] if (opener := _OPENER.match(text)) else text)
    words = "|".join(map(re.escape, label(field).split()))
    if named := re.match(rf"(?:(?:my|the|our) )?(?:\w+ )?(?:{words})(?: is|:) ", bare, re.I):
        return bare[named.end() :].strip()
    # "It's Ada" gives a name, but "It's broken" is a description as it stands.
    described = is_free(field) and not wants_code(field)
    if (lead := _IT_IS.match(bare)) and not (described and bare[lead.end() :][:1].islower()):
        return bare[lead.end() :].strip()
    return bare or text


def _code(field: Field, text: str, bare: str) -> tuple[Json, str]:
    word = bare.strip("#.!\"' ")
    if word and len(word.split()) == 1 and not field.list:
        idle = is_no_answer(field, text) or is_filler(word) or yes_or_no(word) is not None
        if codes := find_codes(word):
            word, idle = (word.rstrip("?,") if len(codes) > 1 or not idle else codes[0]), False
        return (None, text) if idle else (word, "")
    if word.isupper() and len(word) < 12 and find_codes(word) and not field.list:
        return word, ""
    codes = find_codes(DATE.sub(" ", text))
    topic = re.escape(label(field).partition(" ")[0])
    tagged = re.findall(rf"(?:#|\b(?:{topic}|number|id)(?: is|:)? #?)([\w-]+)", text, re.I)
    named = set(tagged).intersection(codes)
    codes = [code for code in codes if len(code) > 2 or code in named]
    codes = _allowed(field, codes) or codes
    if len(codes) > 1 and not field.list:
        codes = [code for code in codes if code in named]
    value = shaped(field, codes, text)
    if value is None:
        return None, text
    return value, "" if field.list else text.replace(codes[0], " ")


def _allows(field: Field, text: str) -> bool:
    rule = field.validation.regex if field.validation else None
    return rule is None or rule.search(text)


def _allowed(field: Field, codes: list[str]) -> list[str]:
    return [code for code in codes if _allows(field, code)]


def _new_code(filled: Sequence[Field], text: str) -> dict[str, Json]:
    """A code, as in "actually it is 9876", that suits the rule of one field alone."""
    ruled = [f for f in filled if is_free(f) and f.validation and f.validation.regex]
    codes = find_codes(text)
    suits = [(field.name, code) for field in ruled for code in _allowed(field, codes)]
    return dict(suits) if len(suits) == 1 else {}


def _named_change(fields: Sequence[Field], text: str, locale: CustomerLocale) -> dict[str, Json]:
    """The new value in "change the address to ...", if those words name one field."""
    change = _CHANGE.search(text)
    if change is None:
        return {}
    words = set((change[1] or change[2]).lower().split())
    named = [field for field in fields if words <= {*label(field).split(), "number"}]
    if len(named) != 1:
        return {}
    value = answer(named[0], text[change.end() :], locale)[0]
    return {} if value is None else {named[0].name: value}
