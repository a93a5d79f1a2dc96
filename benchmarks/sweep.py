"""Race every model and method on the grid, which nothing was tuned to."""

import argparse
import json
import time
import warnings
from collections import defaultdict
from collections.abc import Callable
from statistics import geometric_mean
from typing import Any

from benchmarks.grid import CASES, METHODS, MODELS, calls, libraries, quality, suits
from benchmarks.memory import extra_bytes, size_of
from benchmarks.publish import ROOT, replace_table
from benchmarks.race import PAUSE_SECONDS

RESULTS = ROOT / "benchmarks/sweep.json"
SLACK = 0.02  # of accuracy, R², variance kept or the logarithm of inertia


def best_seconds(call: Callable[[], Any]) -> float:
    """The best of up to 200 calls, for a twentieth of a second; a slow call runs only twice."""
    times: list[float] = []
    while len(times) < 2 or (len(times) < 200 and sum(times[1:]) < 0.05):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(name: str, case: str, options: argparse.Namespace) -> dict[str, dict[str, float]]:
    """For each method, each library's milliseconds (or its peak memory, in copies of X)."""
    data, found = CASES[case](), defaultdict(dict)
    if not suits(name, case, data):
        return {}
    for library, model in libraries(name, options.intelex and case != "text").items():
        time.sleep(PAUSE_SECONDS)
        for method, call in calls(model, data):
            figure = (
                extra_bytes(call) / size_of(data.X) if options.memory else 1000 * best_seconds(call)
            )
            found[method][library] = float(f"{figure:.3g}")
        if (score := quality(model, data)) is not None:
            found["quality"][library] = round(float(score), 3)
    return dict(found)


def is_worse(found: dict[str, dict[str, float]]) -> bool:
    return "quality" in found and found["quality"]["ours"] < found["quality"]["sk"] - SLACK


def summary(results: dict[str, Any]) -> str:
    """One line a model: the typical ratio of each method, and every case that we lose."""
    lines = [
        "| Model | fit | predict | predict_proba | transform | Against the fastest peer "
        "| Calls at 2× or more | Over 10% slower than scikit-learn, or a worse fit |",
        "|---|--:|--:|--:|--:|--:|--:|---|",
    ]
    for name, cases in results.items():
        every = [(c, m, found[m]) for c, found in cases.items() for m in METHODS if m in found]
        by_method = [[ms["sk"] / ms["ours"] for _, m, ms in every if m == one] for one in METHODS]
        cells = [f"{geometric_mean(found):.1f}×" if found else "" for found in by_method]
        fastest = [min(ms["sk"], ms.get("intelex", ms["sk"])) / ms["ours"] for _, _, ms in every]
        losses = [
            f"{method}, {case}: {ms['sk'] / ms['ours']:.2f}×"
            for case, method, ms in every
            if ms["ours"] > 1.1 * ms["sk"]
        ]
        losses += [
            "{}: quality {ours}, not {sk}".format(case, **found["quality"])
            for case, found in cases.items()
            if is_worse(found)
        ]
        n_doubled = sum(ms["sk"] >= 2 * ms["ours"] for _, _, ms in every)
        cells += [f"{geometric_mean(fastest):.1f}×", f"{n_doubled} of {len(every)}"]
        lines.append(f"| {name} | {' | '.join(cells)} | {'; '.join(losses)} |")
    return "\n".join(lines)


def describe(found: dict[str, dict[str, float]], is_memory: bool) -> str:
    parts = []
    for method in filter(found.__contains__, METHODS):
        ours, *peers = found[method].values()
        ratios = "/".join(f"{peer / ours:.2f}x" for peer in peers if ours)
        parts.append(
            f"{method} {ours:g} " + (f"X (peers {peers})" if is_memory else f"ms {ratios}")
        )
    return "  ".join(parts + [f"WORSE FIT {found.get('quality')}"] * is_worse(found))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help="class names")
    parser.add_argument("--cases", nargs="+", default=list(CASES), choices=list(CASES))
    parser.add_argument("--intelex", action="store_true", help="race scikit-learn-intelex too")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--memory", action="store_true", help="measure peak memory, not time")
    mode.add_argument("--write", action="store_true", help="update docs/performance.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    for name in options.models:
        for case in options.cases:
            if found := race(name, case, options):
                results.setdefault(name, {})[case] = found
                print(f"{name:27}{case:14}", describe(found, options.memory), flush=True)
        if options.write:
            RESULTS.write_text(json.dumps(results).replace("}}}, ", "}}},\n") + "\n")
            replace_table("sweep", summary(results))


if __name__ == "__main__":
    main()
