"""Possible cuts between a message's requests, judged by its wording alone."""

import re
import unicodedata
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from itertools import filterfalse, pairwise

from fanfold.engine.redaction import HIDDEN
from fanfold.intents.links import find_links

# Python counts no combining mark as a letter, though many scripts write their vowels so.
_LETTERS = r"[\w\u0300-\u036f\u0900-\u0963\u0966-\u0eff\u1000-\u1049\u1780-\u17d3]+"
_WORD = re.compile(rf"{_LETTERS}(?:[-'’@/]{_LETTERS}|[.,:]\d+|\.(?:com|org|net|co)\b)*")
NUMBERED = re.compile(
    r"\b(?:(?:my|our|the|this|an?)\s+)?"
    r"(order|invoice|booking|reservation|ticket|account|parcel|package|shipment|claim|case|flight)"
    r"(?:\s+(?:number|no|id))?[\s.:#]{1,4}[a-z-]{0,4}\d[\w-]*",
    re.IGNORECASE,
)
# Thai, Lao, Burmese, Khmer, Japanese and Chinese.
UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3\u3040-\u9fff]")
_BESIDE_UNSPACED = re.compile(r"[a-z\d][a-z\d@.:_-]*")
_IDENTIFIER = re.compile(r"\d{3}|@")
ANY_VALUE = "000"  # a hidden value is taken for an identifier
_EDGE_COURTESY = re.compile(
    r"^(?:(?:hi|hello|hey|good (?:morning|afternoon|evening))(?: there)? )+"
    r"|(?: (?:thanks|thank you|cheers))+$"
)
_ADDING = frozenset({"also", "plus", "then", "additionally", "btw"})
JOINERS = _ADDING | {"and", "but", "or", "y", "und", "et"}

_AUXILIARY = "can|could|would|will|do|does|did|is|are|was|were|has|have|should|may|am"
_ASKS = re.compile(
    rf"(?:(?:what|where|when|why|how|who|which)(?:[' ]?s|(?: \w+){{0,2}} (?:{_AUXILIARY}))"
    r"|how to"
    rf"|(?:{_AUXILIARY}) (?:i|you|we|it|there|my|this|that|the|your|someone)"
    r"|(?:i|we)(?: (?:also|just|really|still))?(?: need| want| would| wish|'?d like| wonder)"
    r"|please \w+|(?:tell|show|give|send|help|let|get|find) (?:me|us))\b"
)
_STATES = re.compile(r"(?:i|i'?m|i'?ve|we|my|someone|there|what|where|when|why|how|is)\b")
_COMMANDS = frozenset(
    re.findall(
        r"\w+",
        "add book buy call cancel change check close delete find give make need order pay put "
        "remove report reset send set show stop tell track update",
    )
)
# No clause ends with one of these, and none that opens an example makes a useful cut.
_DANGLING = frozenset(
    re.findall(
        r"[\w']+",
        "a an the my your our their his to of for from with at by about as than that if whether "
        "because since so when where what why how which who while i we i'm i'd i've can could "
        "would will should is are was were am has have had don't not think know see like want "
        "need and or but you after before once unless until",
    )
)
_SENTENCE_OPENER = re.compile(
    rf"(?:What|Where|When|Why|How|Who|Which|My|Your|Please|Help|There|{_AUXILIARY.title()})\b"
)
_GAP_WORD = re.compile(r"\w+")
_AND = re.compile("[&+]")
_STOP = re.compile(r"[.?!;\n。？！；؟।]")
_COMMA = re.compile(r"[,:–—，、،]| - ")
_PRONOUNS = frozenset({"it", "it's", "its", "they", "them", "that", "this"})


@dataclass(frozen=True)
class Piece:
    """Words with no possible cut among them, and the signs of the cut that comes before them."""

    start: int
    end: int
    stop: bool
    capital: bool
    comma: bool
    joined: bool
    added: bool
    asks: bool
    commands: bool
    states: bool
    refers: bool

    @property
    def marked(self) -> bool:
        return self.stop or self.capital or self.comma or self.joined

    @property
    def strength(self) -> float:
        mark = max(
            4 * (self.stop or self.capital or self.added), 1.8 * self.comma + 1.8 * self.joined
        )
        return mark + max(2.5 * self.asks, 1.5 * self.commands, self.states)


def plain(text: str) -> str:
    """The form in which texts are compared: lower-case words, with no identifiers or greeting."""
    text = unicodedata.normalize("NFC", text.replace(HIDDEN, ANY_VALUE))
    text = NUMBERED.sub(r"my \1", text.lower().replace("’", "'"))
    found = _WORD.findall(_BESIDE_UNSPACED.sub(r" \g<0> ", text) if UNSPACED.search(text) else text)
    words = filterfalse(_IDENTIFIER.search, found)
    return _EDGE_COURTESY.sub("", " ".join(words))


def word_count(text: str) -> int:
    """Count words. Where a script has no spaces, two characters count as one."""
    return len(text.split()) + len(UNSPACED.findall(text)) // 2


def words_of(text: str) -> list[str]:
    """A `plain` text's words. Where a script has no spaces, each character stands for one."""
    return UNSPACED.sub(r" \g<0> ", text).split()


def opening_words(examples: Sequence[str]) -> frozenset[str]:
    """The words that start these examples, and so may start a request in a run-on message."""
    firsts = {word for example in examples for word in example.split()[:1]}
    return frozenset(firsts - _DANGLING - _PRONOUNS - {"please", "do", "does", "did"}) | _COMMANDS


def cut(text: str, openers: Set[str], most: int) -> list[Piece]:
    """Cut a text into at most `most` pieces, at the strongest cuts.

    Joining words belong to none.
    """
    pieces = list(_every_piece(text, openers))
    ranked = sorted(range(1, len(pieces)), key=lambda index: -pieces[index].strength)
    kept = [0, *sorted(ranked[: most - 1]), len(pieces)] if pieces else []
    return [replace(pieces[first], end=pieces[after - 1].end) for first, after in pairwise(kept)]


def _every_piece(text: str, openers: Set[str]) -> Iterator[Piece]:
    text = re.sub(r"\bas well as\b", "and       ", text, flags=re.IGNORECASE)
    found = [word for word in _WORD.finditer(text) if word[0].lower() not in JOINERS]
    words = [word[0].lower().replace("’", "'") for word in found]
    links = {link.start for link in find_links(text)}
    piece, length = None, 0
    for index, word in enumerate(found):
        gap = text[found[index - 1].end() if index else 0 : word.start()].lower()
        linked = word.start() in links
        here = _piece_at(word, gap, words[index : index + 5], openers, linked=linked)
        opens = here.asks or here.commands or here.states
        room = length > 1 and index + 1 < len(words) and not _dangles(words[index - 2 : index])
        if piece and not (here.marked or (opens and room)):
            piece, length = replace(piece, end=word.end()), length + 1
            continue
        if piece:
            yield piece
        piece, length = here, 1
    if piece:
        yield piece


def _dangles(words: list[str]) -> bool:
    """Whether two words leave their clause unfinished, as "want to" and "tell me" do."""
    verb, last = words
    return last in _DANGLING or (last in ("me", "us") and verb in ("tell", "show", "remind"))


def _piece_at(
    word: re.Match[str], gap: str, ahead: list[str], openers: Set[str], *, linked: bool
) -> Piece:
    joiners, opening = set(_GAP_WORD.findall(_AND.sub(" and ", gap))), " ".join(ahead)
    return Piece(
        word.start(),
        word.end(),
        stop=bool(_STOP.search(gap)),
        capital=gap == " " and bool(_SENTENCE_OPENER.match(word[0])),
        comma=bool(_COMMA.search(gap)),
        joined=linked or bool(joiners & JOINERS),
        added=linked or bool(joiners & _ADDING),
        asks=bool(_ASKS.match(opening)),
        commands=ahead[0] in openers,
        states=bool(_STATES.match(opening)),
        refers=ahead[0] in _PRONOUNS,
    )
