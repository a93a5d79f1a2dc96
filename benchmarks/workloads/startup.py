"""A new process that imports a model, fits it and predicts."""

import subprocess
import sys
from functools import partial

from benchmarks.race import OURS, SKLEARN, Race, workload

HOMES = {
    "RandomForestClassifier": "ensemble",
    "LinearRegression": "linear_model",
    "LogisticRegression": "linear_model",
    "KMeans": "cluster",
    "SVC": "svm",
}
SCRIPT = """
import numpy as np
from {home} import {name}
X = np.random.default_rng(0).normal(size=({n_rows}, 5))
y = (X[:, 0] > 0).astype(int)
print(len({name}().fit(X, y).predict(X)))
"""


def first_answer(name: str, home: str = "plainlearn") -> int:
    script = SCRIPT.format(home=home, name=name, n_rows=200)
    return int(subprocess.check_output([sys.executable, "-c", script]))


def warm_race(name: str) -> Race:
    runners = {
        OURS: partial(first_answer, name),
        SKLEARN: partial(first_answer, name, f"sklearn.{HOMES[name]}"),
    }
    return Race(runners, float, "answers", floors={SKLEARN: 1 / 1.5})


for name in HOMES:
    workload(f"Start-up, warm cache: {name}")(partial(warm_race, name))
