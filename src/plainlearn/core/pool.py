"""The threads that lend a hand to ``map_items``.

The caller always works too, and never waits for a helper that has not begun. So a short job is
over before a sleeping thread could have woken, and many callers can share the same helpers.
"""

import atexit
import sys
from collections.abc import Callable
from queue import SimpleQueue
from threading import Lock, Thread

import numpy as np


class _Offer:
    """A place for one helper. Whoever takes the lock first decides: helper, or impatient caller."""

    def __init__(self, work: Callable[[], None]) -> None:
        self.work, self.lock = work, Lock()
        self.error: BaseException | None = None

    def accept(self) -> None:
        if self.lock.acquire(blocking=False):
            try:
                self.work()
            except BaseException as error:
                self.error = error
            self.lock.release()


class Pool:
    """Helpers that start when first needed, and last as long as the process."""

    def __init__(self) -> None:
        self.start_afresh()
        atexit.register(self._dismiss)

    def start_afresh(self) -> None:
        """A forked child inherits the pool but not its threads."""
        self._offers: SimpleQueue[_Offer | None] = SimpleQueue()
        self._helpers: list[Thread] = []
        self._is_dismissed = False
        # Only their changes matter: they tell a lingering thread that its wait is over.
        self._n_offered, self._n_done = np.zeros(1, np.int64), np.zeros(1, np.int64)
        self._linger: Callable[..., None] | None = None

    def share(self, work: Callable[[], None], n_helpers: int) -> None:
        """Run ``work`` here and on up to ``n_helpers`` other threads, until all have returned."""
        offers = [_Offer(work) for _ in range(self._recruit(n_helpers))]
        try:
            for offer in offers:
                self._offers.put(offer)
            self._n_offered[0] += 1
            work()
        finally:
            for offer in offers:
                n_done = self._n_done[0]
                if not offer.lock.acquire(blocking=False):
                    if self._linger:
                        self._linger(self._n_done, n_done)
                    offer.lock.acquire()
        for offer in offers:
            if offer.error is not None:
                raise offer.error

    def _recruit(self, n_helpers: int) -> int:
        """Start the helpers that are lacking, and return how many can be had."""
        if self._is_dismissed:
            return 0
        # Lingering needs a kernel, and reading a table should not pay to import the compiler.
        if self._linger is None and "numba" in sys.modules:
            from plainlearn.core.lingering import linger

            linger(self._n_done, -1)  # compiled here: a fork must not catch a helper at it
            self._linger = linger
        while len(self._helpers) < n_helpers:
            helper = Thread(target=self._help, name="plainlearn", daemon=True)
            try:
                helper.start()
            except RuntimeError:  # the system allows no more threads, or Python is about to exit
                return len(self._helpers)
            self._helpers.append(helper)
        return n_helpers

    def _help(self) -> None:
        while offer := self._offers.get():
            n_offered = self._n_offered[0]
            offer.accept()
            del offer  # or its data would stay in memory until the next job
            self._n_done[0] += 1
            if self._linger and self._offers.empty():
                self._linger(self._n_offered, n_offered)
        self._offers.put(None)  # pass the dismissal on

    def _dismiss(self) -> None:
        """No helper may still be in compiled code when Python unloads it."""
        self._is_dismissed = True
        self._offers.put(None)
        for helper in self._helpers:
            helper.join()
