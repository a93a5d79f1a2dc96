"""What a command may do only because the whole process is its own: start and stop promptly."""

import atexit
import gc
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager
from threading import Event, Timer

SECONDS_TO_TIDY_UP = 0.5

_collector_is_paused = Event()


@contextmanager
def whole_process() -> Iterator[None]:
    """Inside, Ctrl-C or ``kill`` removes any half-written file, and then ends the process."""
    # Searching the libraries for garbage, as they load and at exit, is a third of a short run.
    gc.disable()
    _collector_is_paused.set()
    atexit.register(gc.freeze)
    received = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        # Tidying up waits for the other threads, and one of them may be compiling for seconds.
        Timer(SECONDS_TO_TIDY_UP, os.kill, (os.getpid(), number)).start()
        raise KeyboardInterrupt

    heeded = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, stop)
    try:
        yield
    finally:
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


def imports_are_done() -> None:
    """From here on, garbage may be real: collect it, but leave alone all that is older."""
    if _collector_is_paused.is_set():
        _collector_is_paused.clear()
        gc.freeze()
        gc.enable()
