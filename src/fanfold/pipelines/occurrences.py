"""The numbering of one step's equal calls, whichever of its tasks comes to them first."""

from collections import Counter

from fanfold.engine.codec import digest
from fanfold.engine.scope import Scope


class Occurrences:
    """Numbers them as they come, in one try of the step whose notes are kept under `notes`.

    Once calls have `overlapped`, their order depends on timing. So each number is stored with the
    call that its task had made before, and a replay gives that task the same one.
    """

    def __init__(self, notes: Scope) -> None:
        self.overlapped = False
        self._notes = notes
        self._taken: set[str] = set()
        self._lowest: Counter[str] = Counter()
        self._seen: Counter[str] = Counter()

    def key_for(self, call: str, after: str | None) -> str:
        """`call` names a callee and its inputs, and `after` is the key of its task's last call."""
        note = None
        if after is not None:
            name = f"{call}^{digest(after)[:12]}"
            note = self._notes.child(f"{name}#{self._seen[name]}")
            self._seen[name] += 1
        key: str = (note.remembered() if note else None) or ""
        if not key or key in self._taken:
            while (key := f"{call}#{self._lowest[call]}") in self._taken:
                self._lowest[call] += 1
            if note and self.overlapped:
                note.remember(key)
        self._taken.add(key)
        return key
