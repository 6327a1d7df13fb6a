"""Keeps a reader in step with operators' labels, fitting in the background."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import TYPE_CHECKING

from fanfold.engine.threads import in_background
from fanfold.intents.labelled import Labelled

if TYPE_CHECKING:
    from fanfold.intents.reader import Reader

log = logging.getLogger("fanfold")


class Refitter:
    """`fit` makes a reader of the examples and some labels. Any thread may call its methods."""

    def __init__(self, fit: Callable[[Labelled], "Reader"], labels: Labelled) -> None:
        """It blocks until both the examples alone and the `labels` are fitted."""
        self._fit = fit
        self._unlabelled = fit(Labelled())
        self._wanted = labels
        self._fitted = labels, fit(labels) if labels.cases else self._unlabelled
        self._changing = threading.Lock()
        self._abandon: Callable[[], None] | None = None

    @property
    def reader(self) -> "Reader":
        return self._fitted[1]

    def follow(self, labels: Labelled) -> None:
        """Returns at once. A reader that knows a label which is not among these is dropped."""
        with self._changing:
            self._wanted = labels
            if not labels.includes(self._fitted[0]):
                self._fitted = Labelled(), self._unlabelled
            if self._abandon is None and self._is_behind():
                self._abandon = in_background(self._catch_up)

    def stop(self) -> None:
        with self._changing:
            if self._abandon is not None:
                self._abandon()

    def _is_behind(self) -> bool:
        return not self._fitted[0].includes(self._wanted)

    def _catch_up(self) -> None:
        failed = False
        while True:
            with self._changing:
                if failed or not self._is_behind():
                    self._abandon = None
                    return
                labels = self._wanted
            try:
                reader = self._fit(labels)
            except Exception as error:
                failed = True
                if not isinstance(error, CancelledError):
                    log.exception("the local detector could not be fitted to the latest labels")
                continue
            with self._changing:
                if self._wanted.includes(labels):
                    self._fitted = labels, reader
