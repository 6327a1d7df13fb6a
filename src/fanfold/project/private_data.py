"""The search for data that must not be written: sensitive values, credentials, personal data."""

import json
import re
from collections.abc import Iterator, Sequence, Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import phonenumbers

from fanfold.abl.expressions.inspection import PII
from fanfold.abl.expressions.regex import Regex
from fanfold.abl.program import Program
from fanfold.engine.redaction import HIDDEN, LOST, names_a_credential, spellings
from fanfold.models.json_replies import json_object
from fanfold.project.folder import Folder
from fanfold.project.stored_conversation import LoadedConversation, LoadedStep, LoadedTurn

_PERSON = "customer|user|client|member|patient|guest|passenger|holder|recipient|contact|owner"
_ABOUT_A_PERSON = re.compile(
    rf"{_PERSON}|account|profile|caller|email|phone|address|billing|shipping|person", re.I
)
_NAME = re.compile(rf"(first|last|full|given|family|middle|maiden|display|sur|{_PERSON})_?names?$")
_PERSONAL = re.compile(
    r"(^|_)(e_?mail|phone|tel(ephone)?|mobile|address(_line)?_?\d?|street|post(al)?_?code|zip(_?code)?"
    r"|dob|birth_?(date|day)?|ssn|iban|passport|(card|account|phone|passport)_(number|no)|cv[vc]"
    r"|ip|pin|otp|pwd)(e?s)?$"
    r"|(token|secret|pass_?(word|wd|phrase|code)|credential|cookie|jwt|bearer|authorization"
    r"|(api|access|private|secret|auth|session)_?key)s?$"
)
_PARAMETER = re.compile(r"[?&#]([\w.-]+)=([^\s&#\"'<>]+)")
_LOGINS = [
    re.compile(r"://[^\s/:@]*:([^\s/@]+)@"),
    re.compile(r"\b(?:Basic|Bearer) (?![A-Z]?[a-z-]+\b)([\w+/.~-]{8,}=*)"),
]
_SHAPES = [Regex(PII[kind]) for kind in ("email", "credit_card", "ssn", "phone")]
_SHAPES += [Regex(r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b")]  # an IBAN
_GROUPED_DIGITS = re.compile(r"(?<!\w)(?<!\d[.,/-])[+(]{0,2}\d(?:[ ./()-]{0,2}\d){6,18}\b")
_NAMES_A_PHONE = re.compile(
    r"\b(?:(?:tele|cell)?phone|tel|mobile|cell|landline|whatsapp|fax"
    r"|(?:call|ring|text|reach) (?:me|us))\b\W{0,3}(?:(?:number|no|is|back|on|at)\W{1,3}){0,3}\Z",
    re.IGNORECASE,
)
_DATE_OR_FRACTION = re.compile(r"\d\d[./-]\d\d[./-]\d{4}\b|0\.\d+$")
_SHORTEST_PHONE = 9  # in digits, with its prefix
_WORD = re.compile(r"[^\W_]+")
_GAP = "\0…\0"  # in place of the middle of a long value
_LONGEST_NAME = 5  # in words


@dataclass(frozen=True)
class PrivateTexts:
    """A conversation's private texts.

    Each of `values` is replaced whole. Of `phrases`, the words are.

    `masked` are the values whose last characters a reply shows.
    """

    values: set[str]
    phrases: set[str]
    masked: set[str]


class _Found(NamedTuple):
    text: str
    is_part: bool = False


def public_words(folder: Folder) -> set[str]:
    """The words of the project's agents and examples, except those that its guardrails look for."""
    agents = folder.program.agents.values()
    sources = {folder.path / agent.at.file for agent in agents}
    texts = [each.read_text("utf-8", "replace") for each in sources if each.is_file()]
    texts += [example.text for example in folder.examples]
    checks = [rail.check.source for agent in agents for rail in agent.guardrails if rail.check]
    known, watched = (set(_WORD.findall(" ".join(each).lower())) for each in (texts, checks))
    return set(filter(str.isalpha, known - watched))


def find_private(
    conversation: LoadedConversation, program: Program, public: Set[str], also: Sequence[str] = ()
) -> PrivateTexts:
    """`also` are texts of the conversation whose turns may have been pruned."""
    data = [*also, {"customer": conversation.context}, *map(_data_of, conversation.turns)]
    texts = set(_texts(data))
    shaped = {
        text[start:end]
        for text in texts
        for shape in _SHAPES
        for start, end, _ in shape.spans(text)
    }
    shaped.update(number for text in texts for number in _phone_numbers(text))
    named = set(_named(data, _private_fields(program), personal=False))
    named.update(part for turn in conversation.turns for part in _name(turn.given.author or ""))
    named.update(_Found(each) for text in texts for each in _credentials_in(text))
    named.update(_Found(each) for turn in conversation.turns for each in turn.credentials - {LOST})
    sensitive = _whole(conversation.sensitive, texts)
    named.update(part for value in sensitive for part in _words_of(value))
    values = {text for text, is_part in named if (text.lower() if is_part else text) not in public}
    values = {text for text in values if len(text) > 1 and not re.fullmatch(r"\d\d", text)}
    if len(conversation.user_id or "") > 1:
        values.add(str(conversation.user_id))
    if len(conversation.id) > 5 and any(map(str.isdecimal, conversation.id)):
        values.add(conversation.id)
    guesses, removed = _whole(conversation.guesses, texts), _whole(conversation.removed, texts)
    # These were hidden for a value in them, and their other words may be needed to read them.
    around = guesses | {text for text in removed if any(each in text for each in shaped)}
    phrases = {text for text in around if " " in text and any(map(str.isalpha, text.split()))}
    values |= shaped | sensitive | (guesses | removed) - phrases
    masked = {each for each in sensitive if any(f"*{each[-4:]}" in text for text in texts)}
    return PrivateTexts(
        {each for each in values if _WORD.search(each.replace(HIDDEN, ""))}, phrases, masked
    )


def _phone_numbers(text: str) -> Iterator[str]:
    """In any grouping. With no prefix, only the words before them tell them from order numbers."""
    for found in _GROUPED_DIGITS.finditer(text):
        number, before = found[0], text[max(found.start() - 40, 0) : found.start()]
        is_whole = sum(map(str.isdecimal, number)) >= _SHORTEST_PHONE
        prefixed = number.lstrip("(").startswith(("+", "0")) and not _DATE_OR_FRACTION.match(number)
        if (is_whole and prefixed) or _NAMES_A_PHONE.search(before):
            yield number


def _credentials_in(text: str) -> Iterator[str]:
    """Those in an address or a header."""
    for name, value in _PARAMETER.findall(text):
        if names_a_credential(name) or _PERSONAL.search(name.lower()):
            yield value
    for login in _LOGINS:
        yield from login.findall(text)


def _words_of(value: str) -> list[_Found]:
    """A tool may give back a name or an address in pieces, or in another order."""
    words = value.replace(",", " ").split()
    if not 1 < len(words) <= _LONGEST_NAME:
        return []
    return [_Found(word, is_part=True) for word in words if word.isalpha() and len(word) > 2]


def _private_fields(program: Program) -> set[str]:
    agents = program.agents.values()
    fields = (each for agent in agents for each in agent.fields.values())
    marked = {name.rpartition(".")[2] for agent in agents for name in agent.sensitive}
    return marked | {each.name for each in fields if each.type in ("email", "phone")}


def national_number(text: str) -> str | None:
    """The digits that all the ways of writing a phone number have."""
    if not re.fullmatch(r"[+(0][\d ().\-/]{7,24}", text):
        return None
    if not text.startswith("+"):
        return re.sub(r"\D", "", text).lstrip("0")
    try:
        return phonenumbers.national_significant_number(phonenumbers.parse(text))
    except phonenumbers.NumberParseException:
        return None


def _data_of(turn: LoadedTurn) -> list[Any]:
    given, requests = turn.given, turn.result.get("requests", ())
    recalled = (step.value or {} for step in turn.steps if step.kind == "memory")
    memory = {name.partition(":")[2]: value for each in recalled for name, value in each.items()}
    told = [given.context, given.variables, memory, *(each.get("values") for each in requests)]
    return [
        [given.text, given.reply_to, given.resolve, turn.result.get("reply")],
        [{"customer": each} for each in told],
        [_exchanged(step) for step in turn.steps],
    ]


def _exchanged(step: LoadedStep) -> Any:
    """What a tool was sent and gave back, or what a model answered."""
    end, value = step.end, step.value if step.end["status"] == "ok" else None
    if step.kind in ("tool", "transfer"):
        return {end["name"]: [end.get("arguments"), {"result": value}, end.get("error")]}
    if step.kind != "model" or not isinstance(value, dict):
        return None
    text, calls = value.get("text") or "", value.get("tool_calls") or ()
    return [json_object(text, alone=True) or text, [call["arguments"] for call in calls]]


def _texts(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        for item in data:
            yield from _texts(item)
    elif isinstance(data, str):
        yield data


def _named(data: Any, names: set[str], *, personal: bool) -> Iterator[_Found]:
    """What stands under a key that says it is private. A bare `name` may as well be a product's,
    so it counts only where its surroundings are `personal`.
    """
    if isinstance(data, str) and data.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.loads(data)
    if isinstance(data, list):
        for item in data:
            yield from _named(item, names, personal=personal)
    if not isinstance(data, dict):
        return
    keys = {key: re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", key).lower() for key in data}
    personal |= any(map(_PERSONAL.search, keys.values()))
    for key, words in keys.items():
        value = data[key]
        is_bare = words.rpartition("_")[2] in ("name", "names")
        is_name = (is_bare and personal) or re.fullmatch(_PERSON, words) or _NAME.search(words)
        listed = value if isinstance(value, list) else [value]
        if is_name and all(isinstance(each, str) for each in listed):
            yield from (part for each in listed for part in _name(each))
        elif key in names or _PERSONAL.search(words):
            yield from map(_Found, spellings(value))
        else:
            inside = _ABOUT_A_PERSON.search(key) or (personal and key in ("result", "name"))
            yield from _named(value, names, personal=bool(inside))


def _name(name: str) -> list[_Found]:
    """With its parts, since a reply may use the first name alone."""
    return [_Found(name), *(_Found(part, is_part=True) for part in name.split())]


def _whole(stored: set[str], texts: set[str]) -> set[str]:
    """A long value is stored as its two ends."""
    whole = {value for value in stored if _GAP not in value}
    for head, _, tail in (value.partition(_GAP) for value in stored - whole):
        for text in (text for text in texts if head in text):
            start = text.index(head)
            end = text.rfind(tail, start + len(head))
            whole.add(text[start:] if end < 0 else text[start : end + len(tail)])
    return whole
