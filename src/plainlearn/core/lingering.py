"""A short wait without sleeping.

Waking a thread takes longer than many of our jobs do. A fit's next job is usually only
microseconds away, so a thread that runs out of work stays awake for a moment and watches for it.
"""

from typing import Any

import numba
from numba.extending import intrinsic

from plainlearn.core.arrays import Ints
from plainlearn.core.kernels import kernel

# A look takes about one CPU cycle. Uncompiled, it would hold the GIL and only be in the way.
_MOST_LOOKS = 0 if numba.config.DISABLE_JIT else 600_000
_GRACE_LOOKS = 0 if numba.config.DISABLE_JIT else 10_000


@kernel(borrows=True)
def linger(counter: Ints, seen: int) -> None:
    """Return soon after ``counter[0]`` differs from ``seen``, or after about 0.2 ms."""
    for _ in range(_MOST_LOOKS):
        if _look(counter) != seen:
            break
    # Whoever changed it still holds the GIL, and asking for that too soon would put us to sleep.
    for _ in range(_GRACE_LOOKS):
        _look(counter)


@intrinsic
def _read_afresh(_: Any, counter: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = context.make_array(counter)(context, builder, args[0]).data
        return builder.load_atomic(address, "acquire", 8)

    return counter.dtype(counter), generate


_look: Any = _read_afresh  # counter[0], which the compiler would otherwise read only once
