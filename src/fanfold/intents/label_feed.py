"""Hands a store's labels to a project's detectors, whichever process changed them."""

import itertools
import threading
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial

from fanfold.engine.errors import StoreError
from fanfold.engine.labels import Label, LabelStore, LabelsVersion, version_of
from fanfold.engine.threads import in_thread
from fanfold.intents.cases import Case
from fanfold.intents.local import LocalDetector


class LabelFeed:
    def __init__(self, detectors: Iterable[LocalDetector] = ()) -> None:
        self._detectors = tuple(detectors)
        self._version: LabelsVersion = version_of(())
        self._reads, self._latest_read = itertools.count(1), 0
        self._handing = threading.Lock()

    async def refresh(self, store: LabelStore) -> None:
        """One small read, unless they have changed. If the store fails, those last read stand."""
        with suppress(StoreError):
            if self._detectors and await store.labels_version() != self._version:
                read = next(self._reads)
                await in_thread(partial(self._hand_over, read, await store.labels()))

    def _hand_over(self, read: int, labels: Sequence[Label]) -> None:
        cases = [Case(label.text, label.intents) for label in labels]
        with self._handing:
            if read > self._latest_read:
                for detector in self._detectors:
                    detector.relabel(cases)
                self._latest_read, self._version = read, version_of(labels)
