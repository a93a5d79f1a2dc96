"""The ``@kernel`` decorator: a plain Python loop, compiled by Numba on first use and cached.

Set ``NUMBA_DISABLE_JIT=1`` to run kernels as ordinary Python, for instance in a debugger.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, Literal, TypeVar, overload

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.core.types import unliteral

from plainlearn.core.kernel_cache import keep_on_disk
from plainlearn.core.kernel_parts import PartCompiler

F = TypeVar("F", bound=Callable[..., Any])
Inline = bool | Literal["source"]


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, inline: Inline = ..., reorder: bool = ..., borrows: bool = ..., inner: bool = ...
) -> Callable[[F], F]: ...
def kernel(function: Any = None, /, **options: Any) -> Any:
    """Compile a function over arrays, numbers and named tuples. It runs without the GIL.

    ``inline`` pastes the function into the kernels that call it: its compiled code, or its
    ``"source"``, which compiles sooner if it mostly calls other inlined kernels.
    ``reorder`` lets sums be regrouped to use vector instructions; NaN and infinity keep their
    meaning. ``borrows`` promises that neither it nor the kernels it calls create or return an
    array, so references need no counting: an atomic instruction that threads would queue for.
    ``inner`` promises that only kernels call it, which spares compiling a way in from Python.
    """
    if function is None:
        return partial(_compile_on_first_use, **options)
    return _compile_on_first_use(function)


def step(function: F) -> F:
    """A part of a larger kernel, named for the reader's sake. It costs nothing to call."""
    return kernel(inline=True, borrows=True, inner=True)(function)


def _compile_on_first_use(
    function: Any,
    inline: Inline = False,
    reorder: bool = False,
    borrows: bool = False,
    inner: bool = False,
) -> Any:
    if numba.config.DISABLE_JIT:
        return function
    compiled = numba.njit(
        nogil=True,
        error_model="numpy",
        forceinline=inline is True,
        inline="always" if inline == "source" else "never",
        fastmath={"reassoc", "contract", "nsz"} if reorder else False,
        no_cfunc_wrapper=True,
        no_cpython_wrapper=inner,
        **({"_nrt": False} if borrows else {}),
        **({"pipeline_class": PartCompiler} if inner else {}),
    )(function)
    # Numba would compile f(0) apart from f(n), and so each function several times over.
    resolve = compiled.get_call_template
    compiled.get_call_template = lambda args, named: resolve(tuple(map(unliteral, args)), named)
    if not inner:
        keep_on_disk(compiled)
    compiled.compile = partial(_shielded, compiled.compile)
    return compiled


def _shielded(compile: Callable[[Any], Any], signature: Any) -> Any:
    """Ctrl-C inside the compiler can be lost, or leave one of its locks held for good.

    It reaches only the main thread. So that one just waits, and the compiler finishes on another.
    """
    if (
        threading.current_thread() is not threading.main_thread()
        or global_compiler_lock.is_locked()
    ):
        return compile(signature)
    aside = ThreadPoolExecutor(1)
    try:
        outcome = aside.submit(compile, signature).result
    except RuntimeError:  # the system allows no more threads, or Python is about to exit
        outcome = partial(compile, signature)
    finally:
        aside.shutdown(wait=False)
    return outcome()


@contextmanager
def on_first_compile(notify: Callable[[], object]) -> Iterator[None]:
    """Call ``notify`` once, if a kernel turns out not to be in the cache."""
    first = threading.Lock()

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            if first.acquire(blocking=False):
                notify()

        def on_end(self, _: object) -> None:
            pass

    with event.install_listener("numba:compile", Listener()):
        yield
