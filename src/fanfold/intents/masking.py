"""Blanks out the parts of a message that ask for nothing, keeping every other offset."""

import re

from fanfold.engine.redaction import HIDDEN
from fanfold.intents.wording import is_filler

_CLAUSE = re.compile(r"[^,;:.?!\n–—]+")
_WANT = r"(?:need|want|require|asking|looking|interested|after|trying|here\s+(?:for|about|to))"
_NOT = r"(?:do\s*n['’]?t|do\s+not)"
_CLAUSE_START = r"(?:^|(?<=[,;:.?!\n–—])|(?<=\band)|(?<=\bbut)|(?<=\bplease)|(?<=\s-))[ \t]{0,3}"
_REFUSAL = re.compile(
    rf"""(?:
      \b(?:i|we)\s+(?:really\s+|actually\s+)?{_NOT}\s+(?:really\s+|actually\s+)?(?:need|want|require)
      |\b(?:i['’]?m|i\s+am|we['’]re|we\s+are)\s+not\s+{_WANT}
      |\b(?:i|we)\s+(?:no\s+longer|won['’]?t)\s+(?:need|want|require)
      |\b(?:i|we)\s+(?:never|didn['’]?t|did\s+not)\s+(?:ask(?:ed)?|want(?:ed)?)(?!\s+for\s+th)
      |\b(?:i['’]?d|i\s+would)\s+(?:rather|prefer)\s+not
      |\b(?:there['’]s\s+|there\s+is\s+)?no\s+need\s+(?:to|for)
      |\b(?:this|it)(?:\s+is\s+not|\s+isn['’]?t|['’]s\s+not)\s+about
      |{_CLAUSE_START}(?:
        (?:please\s+)?{_NOT}(?!\s+(?:know|have|see|understand|remember|recogni[sz]e|think|forget
          |like|get|you|i|we|they)\b)
        |not\s+(?!a\s+single)(?:an?|the|my|to|about|for)|never\s?mind|forget\s+(?:about|the|my)
        |instead\s+of|rather\s+than
        |no(?=\s+\w+(?:\s+(?:please|thanks))?[\s,;-]{{1,4}}(?:i\s+)?(?:just|only)\b
          |\s+\w+\s+(?:is\s+)?(?:needed|necessary|required)))
    )\b
    (?:(?!\s(?:-\s|(?:but|just|only|because|so|and|i|please|where|how|can\s+you)\b))[^,;:.?!\n–—])*
    """,
    re.VERBOSE | re.IGNORECASE,
)
_GIVING_UP = re.compile(r"\b(?:any|no)\s?(?:more|longer)\b|\bwant\s+th(?:is|ese)\b", re.IGNORECASE)
_ENDING = re.compile(
    r"\b(?:cancel|clos|stop|end\b|delet|remov|return|terminat|unsubscrib|opt out|back\b)",
    re.IGNORECASE,
)
_SALUTATION = re.compile(
    r"\A(?i:hi|hello|hey|dear) [A-Z]\w+(?=[,!\n])"
    r"|(?<=[.?!\n])\s{0,4}(?i:(?:many |kind |best )?(?:thanks|thank you|regards)|cheers|best)"
    r"[,!.\s]{1,5}[A-Z]\w+(?: [A-Z]\w*)?\.?\s*\Z"
)
_OWN_NAME = re.compile(
    r"((?i:\bmy\s+name(?:\s+is|['’]s)\s+(?!wrong|incorrect|mis|spel|not\b|different|changing)))"
    # Case does not show where a name ends, so it runs to a mark or to a word that begins a clause.
    r"\w+(?:[ '’-](?!(?i:and|but|so|i|my|from|here|please|can|could|would|is|has|have|the|it"
    r"|what|where|when|why|how)\b)[^\W\d]\w*){0,4}"
)
_BULLET = re.compile(r"^[ \t]{0,8}(?:\d{1,2}[.)]|[-*•])(?= )", re.MULTILINE)
_DETAIL = re.compile(
    r"""(?:
      \b(?:my|the|our)\s+(?:[\w-]{1,20}\s+){0,2}(?:number|no|id|ref|reference|code|e-?mail|order)
        (?:\s+address)?\s*(?:is|was|:)\s*\#?[\w.+-]{0,40}[\d@][\w@-]*(?:\.\w+)*
        (?=\s*(?:[,;.!\n]|$|(?:and|i|can|please|where|what|how)\b))
      |\bmy\s+name\s+is\s+(?!wrong|incorrect|mis|spel|not\b|different|changing)\w+(?:\s+\w+)?
        (?=\s*(?:[,;.!\n]|$|and\b))
      |(?:^|(?<=[,;.?!\n]))[ \t]{0,3}
        (?:(?:this\s+is|it['’]?s|i['’]m\s+(?:writing|asking))\s+)?(?:(?:about|regarding|re|for):?\s+)?
        (?:(?:my\s+)?(?:order|invoice|account|booking|ticket|ref|reference)(?:\s+(?:number|no|id))?)?
        [\ :\#]{0,3}[a-z-]{0,4}\d{3}[\w-]*(?=\s*(?:[,;:.!\n]|$))
    )""",
    re.VERBOSE | re.IGNORECASE,
)


def without_filler(message: str) -> str:
    """Blank each clause that only greets, thanks or fills a pause, and the names with them.

    A list's bullets and numbers become "&", which joins requests as they do.
    """
    message = _BULLET.sub(lambda match: "&".ljust(len(match[0])), message)
    message = _SALUTATION.sub(_blank, message)
    return _CLAUSE.sub(lambda match: _blank(match) if is_filler(match[0]) else match[0], message)


def without_details(message: str) -> str:
    """Blank statements such as "My order number is 1042", whose nouns would sway a match."""
    return _DETAIL.sub(_blank, message)


def without_names(message: str) -> str:
    """Hide the name in "my name is Ann", and leave out a salutation or signature that has one."""
    return _OWN_NAME.sub(rf"\1{HIDDEN}", _SALUTATION.sub("", message)).lstrip(" ,!\n")


def refusals(message: str) -> list[re.Match[str]]:
    """The clauses that turn something down: "I don't need a refund", "don't cancel it"."""
    return list(_REFUSAL.finditer(message))


def gives_up(refusal: str, example: str) -> bool:
    """Whether a refusal asks for what an example does, by giving up the thing that it ends.

    "I don't want my account any more" is so related to "Close my account".
    """
    return bool(_GIVING_UP.search(refusal) and _ENDING.search(example)) and not _ENDING.search(
        refusal
    )


def without(message: str, match: re.Match[str]) -> str:
    return message[: match.start()] + _blank(match) + message[match.end() :]


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])
