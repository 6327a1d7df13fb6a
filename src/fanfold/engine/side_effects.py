"""The calls with side effects that a conversation, or a pipeline's run, has to remember.

A call is remembered from before it starts until whoever asked for it has heard how it went. This
is the one place that changes its status, but for an operator who settles it in the store.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from fanfold.engine.codec import describe, digest
from fanfold.engine.issued_tokens import sparing
from fanfold.engine.journal import Claim, JsonText, SideEffect, SideEffectStatus
from fanfold.engine.redaction import scrub, scrub_json

_KEPT_CHARS = 8192


class Place(Protocol):
    """The part of a `Scope` that is needed here."""

    path: str
    node: str


@dataclass(frozen=True, slots=True)
class Action:
    """What a step does to the world. `presumed` is its result if it is settled without one.

    `received` are the arguments as its target gets them, if several spellings come to the same.
    One `in_words` cannot be told from its tool's other calls, so a doubt of any holds it back.
    Unless it `may_act`, it can only take the result of the same call. One with `generated`
    arguments counts as the same as calls that its target would tell from it.
    """

    tool: str
    arguments: Mapping[str, Any]
    agent: str = ""
    presumed: Any = None
    received: Mapping[str, Any] | None = None
    in_words: bool = False
    may_act: bool = True
    generated: bool = False


def fingerprint(tool: str, arguments: Mapping[str, Any]) -> str:
    """Identify a call.

    The same for calls that differ only in the order of keys, in a credential that may have been
    renewed, or as 40 does from 40.0.
    """
    return digest([tool, sorted(_canonical(arguments).items())])


def _canonical(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _canonical(value[key]) for key in sorted(value, key=describe)}
    if isinstance(value, Set):
        return sorted(map(_canonical, value), key=describe)
    if isinstance(value, list | tuple):
        return [_canonical(each) for each in value]
    if isinstance(value, Decimal):
        return str(value.normalize())
    if isinstance(value, str):
        return sparing(["held"], scrub, value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


class SideEffects:
    """The remembered calls.

    `save` is given each change by key, and None for a call that is forgotten.
    """

    def __init__(self, claim: Claim, save: Callable[[str, SideEffect | None], None]) -> None:
        self._run = claim.spec.id
        self._started = claim.started
        self._save = save
        self._by_node: dict[str, dict[str, SideEffect]] = defaultdict(dict)
        self._doubts: dict[str, dict[str, SideEffect]] = {}
        self._refused: dict[str, set[str]] = defaultdict(set)
        self._told: dict[str, str] = {}
        self._shared: set[str] = set()
        self._ahead: dict[str, set[str]] = defaultdict(set)
        self.adopt(claim.side_effects)
        for call in claim.side_effects:
            if call.run == self._run:
                self._ahead[call.node].add(call.path)
            if call.status == "started":  # by an execution that is no more
                self.mark(call, "in_doubt")
        self._taken_before = self.taken_over()

    @property
    def any_in_doubt(self) -> bool:
        return bool(self._doubts)

    @property
    def keys_in_doubt(self) -> set[str]:
        return {key for same in self._doubts.values() for key in same}

    def adopt(self, calls: Iterable[SideEffect]) -> None:
        """Load calls that are stored already."""
        for call in calls:
            self._remove(call)
            self._by_node[call.node][call.key] = call
            if call.status == "in_doubt":
                self._doubts.setdefault(call.fingerprint, {})[call.key] = call

    def new(self, place: Place, action: Action, at: float) -> SideEffect:
        """Create a call at this place. It is remembered once it is marked."""
        shown = {name: _abridged(value) for name, value in action.arguments.items()}
        return SideEffect(
            key=digest([self._run, place.path]),
            run=self._run,
            path=place.path,
            node=place.node,
            agent=action.agent,
            tool=action.tool,
            fingerprint=fingerprint(
                action.tool, action.arguments if action.received is None else action.received
            ),
            status="started",
            at=at,
            arguments=scrub_json(describe(shown)),
        )

    def mark(
        self, call: SideEffect, status: SideEffectStatus, result: JsonText | None = None
    ) -> None:
        call = call._replace(status=status, result=result)
        self.adopt([call])
        self._save(call.key, call)

    def forget(self, call: SideEffect) -> None:
        self._remove(call)
        self._save(call.key, None)

    def reached(self, place: Place) -> None:
        """Note that this execution has reached a step of an earlier one, and the calls in it."""
        if ahead := self._ahead.get(place.node):
            ahead -= {path for path in ahead if _is_under(path, place)}

    def made_at(self, place: Place) -> SideEffect | None:
        """Return the call that an earlier execution made at this place, or took over."""
        calls = self._by_node.get(place.node, {})
        here = (each for each in calls.values() if (each.run, each.path) == (self._run, place.path))
        return next(here, None) or calls.get(digest([self._run, place.path]))

    def in_doubt(self, fingerprint: str, inputs_digest: str) -> list[SideEffect]:
        """Return the same calls that are in doubt.

        Format 1 kept no more of one than the digest of its step's inputs.
        """
        known = self._doubts.get(inputs_digest, {}) | self._doubts.get(fingerprint, {})
        return list(known.values())

    def known(self, keys: Collection[str]) -> list[SideEffect]:
        """Return those of a conversation's calls that are still remembered."""
        return [each for each in self._of("") if each.key in keys]

    def in_doubt_of(self, tool: str) -> list[SideEffect]:
        return [
            each for same in self._doubts.values() for each in same.values() if each.tool == tool
        ]

    def has_unreported(self, fingerprint: str, place: Place) -> bool:
        """Whether there is such a call, or was until an earlier execution took it over here."""
        calls = [each for each in self._of(place.node) if each.status == "unreported"]
        calls += [each for each in self._taken_before if _is_under(each.path, place)]
        return any(each.fingerprint == fingerprint for each in calls)

    def unreported(self, call: SideEffect) -> SideEffect | None:
        """Find the same call, which acted for work that then failed, or whose result is shared."""
        for each in self._of(call.node):
            shared = each.key in self._shared and each.agent == call.agent
            if each.fingerprint == call.fingerprint and (shared or each.status == "unreported"):
                self._shared.discard(each.key)
                return each
        return None

    def share(self, place: Place) -> None:
        """Note that the calls so far served earlier messages, which this one may yet repeat."""
        so_far = (each for each in self.under(place) if each.path not in self._ahead[each.node])
        self._shared.update(each.key for each in so_far if each.status == "done")

    def refused(self, place: Place) -> None:
        """Note that a call was not made here, since the same one is in doubt."""
        self._refused[place.node].add(place.path)

    def doubted(self, place: Place) -> bool:
        """Whether work at or under this place has left a call in doubt, or has met one."""
        return any(each.status == "in_doubt" for each in self.under(place)) or any(
            _is_under(path, place) for path in self._refused.get(place.node, ())
        )

    def under(self, place: Place) -> list[SideEffect]:
        """Return the calls that this run has made at or under a place."""
        if place.node not in self._by_node:
            return []
        own = (each for each in self._of(place.node) if each.run == self._run)
        return [each for each in own if _is_under(each.path, place)]

    def left_by(self, agent: str, place: Place) -> list[SideEffect]:
        """Return an agent's unreported calls, which it must know of when it starts here.

        In a replay, that leaves out the calls that it is yet to come to.
        """
        here = self.under(place)

        def is_unreported(call: SideEffect) -> bool:
            if call in here:
                return call.status == "unreported" and call.path not in self._ahead[call.node]
            return call.status in ("unreported", "in_doubt")

        return [
            each for each in self._of(place.node) if each.agent == agent and is_unreported(each)
        ]

    def told(self, place: Place, keys: Iterable[str]) -> list[str]:
        """Note that the work here has answered knowing of these calls.

        Returns those still known.
        """
        told = {key: place.path for key in keys if key in self._by_node.get(place.node, ())}
        self._told |= told
        return list(told)

    def told_under(self, place: Place) -> list[str]:
        return [key for key, path in self._told.items() if _is_under(f"{path}/", place)]

    def failed(self, place: Place, agent: str | None = None) -> list[str]:
        """Note that the work here failed, leaving its calls unreported, and those that `agent`
        made before a pause.

        Gives the keys of those whose results it holds, which leaves out a failed child's.
        """
        for key in self.told_under(place):
            del self._told[key]
        paused = [each for each in self._of(place.node) if each.agent == agent]
        lost = [
            *(each for each in paused if each.run != self._run and each.status == "done"),
            *(each for each in self.under(place) if each.status in ("done", "unreported")),
        ]
        for call in lost:
            if call.status == "done":
                self.mark(call, "unreported", call.result)
        return [call.key for call in lost if call.status == "done" or call.agent == agent]

    def finished(self, place: Place) -> None:
        """Note that the work here has a stored result, which stands for the calls that it made."""
        for call in self.under(place):
            if call.status != "in_doubt":
                self.forget(call)

    def missed(self, keys: Collection[str]) -> None:
        """Note that the sender had not seen the reply to these calls, and may repeat them."""
        for call in self._of(""):
            if call.key in keys and call.run != self._run and call.status == "done":
                self.mark(call, "unreported", call.result)

    def taken_over(self) -> list[SideEffect]:
        """Return the calls of earlier turns that have served a request of this one."""
        done = (each for each in self._of("") if each.run == self._run and each.status == "done")
        return [c for c in done if c.at < self._started and c.key != digest([c.run, c.path])]

    def reported(self, stalled: Collection[str], unannounced: Collection[str]) -> list[str]:
        """Note that the turn's reply reports its calls. Returns their keys, for `mark_delivered`.

        It tells nothing new of what the `stalled` agents did in earlier turns, and nothing of the
        `unannounced` calls, which a model has yet to answer for.
        """
        for call in self._of(""):
            if call.status == "unreported" and call.key in self._told:
                self.mark(call, "done", call.result)
        return [
            call.key
            for call in self._of("")
            if call.status in ("done", "not_done")
            and (call.key not in unannounced or call.key in self._told)
            and (call.run == self._run or call.key in self._told or call.agent not in stalled)
        ]

    def mark_delivered(self, keys: Collection[str]) -> None:
        """Note that the customer has the reply that reports these calls."""
        for call in self.known(keys):
            self.forget(call)

    def _of(self, node: str) -> list[SideEffect]:
        return list(self._by_node.get(node, {}).values())

    def _remove(self, call: SideEffect) -> None:
        if (known := self._by_node.get(call.node, {}).pop(call.key, None)) is None:
            return
        if not self._by_node[call.node]:
            del self._by_node[call.node]
        if known.status == "in_doubt":
            del self._doubts[known.fingerprint][known.key]
            if not self._doubts[known.fingerprint]:
                del self._doubts[known.fingerprint]


def _is_under(path: str, place: Place) -> bool:
    if not place.path:
        return bool(path)
    return path == place.path or path.startswith(f"{place.path}/")


def _abridged(value: Any) -> Any:
    # Described, not cut: half of a sensitive value would slip past redaction.
    size = len(describe(value))
    return value if size <= _KEPT_CHARS else f"[{size:,} characters]"
