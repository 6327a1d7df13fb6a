"""Rules of English wording, which need no model and no encoder."""

import re
from typing import NamedTuple

from fanfold.intents.links import find_links
from fanfold.intents.request import Relationship


class Rating(NamedTuple):
    """The relationship that wording gives a message's requests; `word` is None if no listed word
    occurs.
    """

    relationship: Relationship
    hundredths: int
    word: str | None


_RATED_WORDS: tuple[tuple[tuple[str, ...], Relationship, int], ...] = (
    (("if", "unless"), "dependent", 86),
    (("then", "before", "after", "next"), "dependent", 92),
    (("and", "also"), "independent", 84),
)

_COURTESY = re.compile(
    r"""(?:
      (?:hi+|hello+|hey+|hiya|howdy|yo|greetings|dear|(?:good\ )?(?:morning|afternoon|evening)
        |good\ (?:day|night)|(?:good\ ?)?bye|cheers|(?:(?:many|no)\ )?thanks|thx|ty|tia
        |(?:no\ )?thank\ ?you)
      (?:\ (?:there|all|everyone|team|folks|guys|support|sir|madam|again|anyway|a\ (?:lot|million)
        |(?:so|very)\ much|in\ advance|for\ now|for\ (?:all\ )?(?:your|the)\ (?:help|time|reply)
        |for\ (?:that|everything|helping(?:\ me)?)))*
      |how\ are\ you(?:\ doing)?(?:\ today)?|hows\ it\ going
      |(?:i\ )?hope\ (?:youre|you\ are|all\ is)\ (?:doing\ )?well
      |(?:(?:kind|best|warm)\ )?regards|best\ wishes|all\ the\ best|sincerely|take\ care
      |see\ (?:you|ya)(?:\ later|\ soon)?
      |have\ a\ (?:good|great|nice|lovely)\ (?:day|one|evening|night|weekend)
      |(?:much\ )?appreciated|(?:i\ )?(?:really\ )?appreciate\ (?:it|that|your\ help)
      |(?:thats|that\ is|that\ was|that\ will\ be)\ (?:all|everything)(?:\ for\ (?:now|today))?
      |nothing\ else|youve\ been\ (?:very\ helpful|a\ great\ help)
    )(?:\ |$)""",
    re.VERBOSE,
)
_FILLER = re.compile(
    r"""(?:
      ok(?:ay)?|(?:thats\ )?(?:great|perfect|awesome|brilliant|lovely|wonderful|excellent|helpful)
      |cool|alright|got\ it|oh(?:\ my\ god|\ no)?|u[mh]+|hm+|well|so|and|also|plus|but|then|now
      |please|pls|actually|anyway|first|finally|lastly|by\ the\ way|btw|excuse\ me|asap
      |(?:(?:im|i\ am)\ )?sorry(?:\ to\ (?:bother|trouble)\ you)?
      |(?:i\ have\ )?(?:a|one|two|three|another|a\ few|a\ couple\ of|(?=quick))
        \ ?(?:more\ |other\ |last\ |quick\ )?(?:question|thing|one)s?(?:\ for\ you)?
    )(?:\ |$)""",
    re.VERBOSE,
)


def rate_wording(message: str) -> Rating:
    """Rate a message by a fixed table of whole words, in any case; the topmost row wins."""
    words = re.findall(r"\w+", message.lower())
    if "either" in words and "or" in words[words.index("either") :]:
        return Rating("ambiguous", 76, "either")
    for listed, relationship, hundredths in _RATED_WORDS:
        if word := next((word for word in words if word in listed), None):
            return Rating(relationship, hundredths, word)
    return Rating("ambiguous", 68, None)


def is_pleasantry(text: str) -> bool:
    """Whether the text greets, thanks or takes leave, and does nothing else."""
    parts = _parts(_plain(text), _COURTESY, _FILLER)
    return any(part.re is _COURTESY for part in parts)


def is_filler(text: str) -> bool:
    """Whether the text holds nothing but pleasantries and words such as "well" or "please"."""
    plain = _plain(text)
    return not plain or bool(_parts(plain, _COURTESY, _FILLER))


def says_dependent(message: str) -> bool:
    """Whether the wording makes one request wait on another; "check if" and the like do not."""
    return any(link.kind != "choice" for link in find_links(message))


def _plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", re.sub("['’]", "", text.lower())))


def _parts(plain: str, *patterns: re.Pattern[str]) -> list[re.Match[str]]:
    """The matches that together spell the whole text, or none."""
    parts, at = [], 0
    while at < len(plain):
        part = next(filter(None, (pattern.match(plain, at) for pattern in patterns)), None)
        if part is None:
            return []
        parts.append(part)
        at = part.end()
    return parts
