"""First answers with an empty compile cache: ``python -m benchmarks.cold_start``."""

import os
import subprocess
import sys
import tempfile
import time

from benchmarks.publish import replace_table
from benchmarks.workloads.startup import SCRIPT

# One of each family; its relatives share its kernels.
MODELS = [
    "AdaBoostClassifier",
    "DecisionTreeRegressor",
    "GaussianAnomalyDetector",
    "GaussianNB",
    "GDClassifier",
    "KMeans",
    "KNeighborsClassifier",
    "LinearDiscriminantAnalysis",
    "LinearRegression",
    "LinearSVC",
    "LogisticRegression",
    "MLPClassifier",
    "Perceptron",
    "RandomForestClassifier",
    "SVC",
]


def seconds(*arguments: str) -> float:
    with tempfile.TemporaryDirectory() as empty:
        settings, start = os.environ | {"NUMBA_CACHE_DIR": empty}, time.perf_counter()
        subprocess.run([sys.executable, *arguments], env=settings, check=True, capture_output=True)
        return time.perf_counter() - start


def main() -> None:
    lines = ["| Model | 200 rows, s | 5,000 rows, s |", "|---|--:|--:|"]
    for name in MODELS:  # a larger table can take a route with more kernels
        scripts = (SCRIPT.format(home="plainlearn", name=name, n_rows=n) for n in (200, 5_000))
        lines.append(
            f"| {name} | " + " | ".join(f"{seconds('-c', one):.1f}" for one in scripts) + " |"
        )
    text = "\n".join(lines) + (
        f"\n\nThe first `plainlearn compare` takes {seconds('-m', 'plainlearn', 'compare'):.0f} s, "
        f"and `plainlearn --help` {seconds('-m', 'plainlearn', '--help'):.2f} s."
    )
    print(text)
    replace_table("cold-start", text)


if __name__ == "__main__":
    main()
