"""Compiled kernels on disk. Numba keeps them; this file closes the gaps in how it does so.

It is the one place that reaches into Numba's cache, which is not public.
"""

import gc
import hashlib
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys


def keep_on_disk(compiled: Any) -> None:
    """Let later processes load this kernel's code, for as long as its source is unchanged."""
    # Numba notices edits to the kernel's own file only, not to the helpers compiled into it.
    fingerprint = _fingerprint(Path(compiled.py_func.__code__.co_filename).parent)
    compiled.py_func.__qualname__ += "_" + fingerprint
    with suppress(RuntimeError):  # with no writable folder, each process compiles for itself
        compiled.enable_caching()
        _compile_one_process_at_a_time(compiled)
        _load_promptly(compiled._cache)
        _save_tidily(compiled._cache, fingerprint)


@cache
def _fingerprint(folder: Path) -> str:
    """A hash of all the source that a kernel in this folder can reach: its family and the core."""
    sources = sorted({*folder.rglob("*.py"), *Path(__file__).parent.rglob("*.py")})
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:10]


def _compile_one_process_at_a_time(compiled: Any) -> None:
    """Two processes that write the cache at once can file code under the wrong signature."""
    unguarded = compiled.compile

    def guarded(signature: Any) -> Any:
        lock = FileLock(Path(compiled.stats.cache_path, "compile.lock"), is_singleton=True)
        with global_compiler_lock, ExitStack() as held, _collector_paused():
            try:
                held.enter_context(lock)
            except OSError:  # the disk is full, or the folder is no longer ours
                compiled._cache.disable()
            return unguarded(signature)

    compiled.compile = guarded


def _load_promptly(store: Any) -> None:
    """Numba would first import its whole compiler, though cached code needs only the runtime."""

    def load(signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        return store._load_overload(signature, context)

    store.load_overload = load


def _save_tidily(store: Any, fingerprint: str) -> None:
    """The cache only saves time, so a full disk is no reason for a fit to fail."""
    save, index = store.save_overload, Path(store._cache_file._index_path)

    def save_or_forget(signature: Any, code: Any) -> None:
        is_saved = False
        with suppress(OSError):
            try:
                _remove_outdated(index.parent, fingerprint)
                save(signature, code)
                is_saved = True
            finally:
                if not is_saved:  # the index is written first, and may now name some older code
                    index.unlink()

    store.save_overload = save_or_forget


@cache
def _remove_outdated(folder: Path, fingerprint: str) -> None:
    """Every edit or upgrade gives all kernels new names, so nothing would replace the old files."""
    for path in folder.glob("*.nb[ic]"):
        if re.search(rf"_(?!{fingerprint})[0-9a-f]{{10}}-\d+\.py", path.name):
            path.unlink(missing_ok=True)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The compiler makes so many objects that collecting garbage would take a tenth of its time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
