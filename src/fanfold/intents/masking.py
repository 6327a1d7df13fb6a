"""Blanks out the parts of a message that ask for nothing, keeping every other offset."""

import re

from fanfold.intents.wording import is_filler

_CLAUSE = re.compile(r"[^,;:.?!\n–—]+")
_WANT = r"(?:need|want|require|asking|looking|interested|after|trying|here\s+(?:for|about|to))"
_NOT = r"(?:do\s*n['’]?t|do\s+not)"
_CLAUSE_START = r"(?:^|(?<=[,;:.?!\n–—])|(?<=\band)|(?<=\bbut)|(?<=\bplease)|(?<=\s-))[ \t]{0,3}"
_REFUSAL = re.compile(
    rf"""(?:
      \b(?:i|we)\s+(?:really\s+|actually\s+)?{_NOT}\s+(?:really\s+|actually\s+)?(?:need|want|require)
      |\b(?:i['’]?m|i\s+am|we['’]re|we\s+are)\s+not\s+{_WANT}
      |\b(?:there['’]s\s+|there\s+is\s+)?no\s+need\s+(?:to|for)
      |\b(?:this|it)(?:\s+is\s+not|\s+isn['’]?t|['’]s\s+not)\s+about
      |{_CLAUSE_START}(?:
        (?:please\s+)?{_NOT}(?!\s+(?:know|have|see|understand|remember|recogni[sz]e|think|forget
          |like|get|you|i|we|they)\b)
        |not\s+(?:an?|the|my|to|about|for)|never\s?mind|forget\s+(?:about|the|my)
        |instead\s+of|rather\s+than
        |no(?=\s+\w+(?:\s+(?:please|thanks|needed))?[\s,;-]+(?:i\s+)?(?:just|only)\b))
    )\b
    (?:(?!\s(?:-\s|(?:but|just|only|because|so|and|i|please|where|how|can\s+you)\b))[^,;:.?!\n–—])*
    """,
    re.VERBOSE | re.IGNORECASE,
)
# "I don't want it any more" asks to end something, and "I don't want this" to take it back.
_GIVING_UP = re.compile(r"\bany\s?(?:more|longer)\b|\bwant\s+(?:this|these)\b", re.IGNORECASE)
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
    """Blank each clause that only greets, thanks or fills a pause."""
    return _CLAUSE.sub(lambda match: _blank(match) if is_filler(match[0]) else match[0], message)


def without_details(message: str) -> str:
    """Blank statements such as "My order number is 1042", whose nouns would sway a match."""
    return _DETAIL.sub(_blank, message)


def refusals(message: str) -> list[re.Match[str]]:
    """The clauses that turn something down: "I don't need a refund", "don't cancel it"."""
    return [match for match in _REFUSAL.finditer(message) if not _GIVING_UP.search(match[0])]


def without(message: str, match: re.Match[str]) -> str:
    return message[: match.start()] + _blank(match) + message[match.end() :]


def _blank(match: re.Match[str]) -> str:
    return " " * len(match[0])
