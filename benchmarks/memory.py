"""Peak memory of every call on the grid, beside scikit-learn's: ``python -m benchmarks.memory``.

It reads the process's resident size, so it sees what compiled code allocates too. Linux only.
"""

import ctypes
import re
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from scipy import sparse

from benchmarks.grid import CASES, MODELS, calls, libraries, suits
from benchmarks.publish import replace_table

NOISE_BYTES = 1 << 20
_NO_HUGE_PAGES = 41  # PR_SET_THP_DISABLE in `man prctl`; they would round sizes up by megabytes


def extra_bytes(call: Callable[[], Any]) -> int:
    """How far the process grows during a warm call."""
    libc = ctypes.CDLL(None)
    libc.prctl(_NO_HUGE_PAGES, 1, 0, 0, 0)
    call()
    libc.malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before = _status("VmRSS")
    call()
    return _status("VmHWM") - before


def size_of(X: Any) -> int:
    """The bytes of X in float64."""
    return 12 * X.nnz + 4 * X.shape[0] if sparse.issparse(X) else 8 * X.size


def _status(name: str) -> int:
    return 1024 * int(re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main() -> None:
    warnings.simplefilter("ignore")
    n_calls, misses = 0, []
    for name in MODELS:
        for case, build in CASES.items():
            data = build()
            if not suits(name, case, data):
                continue
            ours, theirs = (
                {method: extra_bytes(call) for method, call in calls(model, data)}
                for model in libraries(name).values()
            )
            n_calls += len(ours)
            for method in ours:
                sizes = ours[method], theirs[method], size_of(data.X)
                if sizes[0] > sizes[1] + sizes[2] + NOISE_BYTES:
                    cells = " | ".join(f"{size / 1e6:.1f}" for size in sizes)
                    misses.append(f"| {name}.{method}, {case} | {cells} |")
                    print(misses[-1], flush=True)
    lines = [f"{n_calls - len(misses)} of {n_calls} calls meet it."]
    if misses:
        lines += ["", "| Missed by | Ours, MB | scikit-learn, MB | X, MB |", "|---|--:|--:|--:|"]
    replace_table("memory", "\n".join(lines + misses))


if __name__ == "__main__":
    main()
