"""Files that a release wrote must keep their answers. They are never rewritten.

For a new class or a wider stored form, add an example and run this file as a script: it writes the
files that are missing, in the current format.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.base import clone

sys.path.append(str(Path(__file__).parent.parent))
from support import ANSWERS
from zoo import AMOUNTS, CODES, EXAMPLES, LABELS, NUMBERS, fitted

import plainlearn as pl
from plainlearn.storage import FORMAT_VERSION

RELEASED = Path(__file__).with_name("released")
CURRENT = RELEASED / f"format_{FORMAT_VERSION}"
FILES = sorted(RELEASED.glob("*/*.plm"))

SPARSE = sparse.csr_array(np.where(NUMBERS > 0.5, NUMBERS, 0))
SMALL_FOREST = {"n_estimators": 3, "max_depth": 2, "random_state": 0}
# What format 1 could not hold, as (model, X, y).
WIDER = {
    "sparse-neighbours": (pl.KNeighborsClassifier(), SPARSE, LABELS),
    "sparse-support-vectors": (pl.SVC(), SPARSE, LABELS),
    "several-targets": (
        pl.RandomForestClassifier(**SMALL_FOREST),
        NUMBERS,
        np.c_[CODES, 2 - CODES],
    ),
    "monotonic": (
        pl.RandomForestRegressor(**SMALL_FOREST, monotonic_cst=[1, -1, 1, 0]),
        NUMBERS,
        AMOUNTS,
    ),
}


def fitted_now(name):
    if name in EXAMPLES:
        return fitted(name)
    model, X, y = WIDER[name]
    return clone(model).fit(X, y), X


def answers(model, X):
    found = {name: getattr(model, name)(X) for name in ANSWERS if hasattr(model, name)}
    if hasattr(model, "kneighbors"):
        found["kneighbors"] = model.kneighbors(X)[0]
    return {
        name: np.asarray(a.toarray() if sparse.issparse(a) else a)[:9].tolist()
        for name, a in found.items()
    }


def test_every_example_has_a_released_file():
    assert {*EXAMPLES, *WIDER} <= {path.stem for path in FILES}
    assert any(path.parent == CURRENT for path in FILES)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_released_file_keeps_its_answers(path):
    now = answers(pl.load(path), (EXAMPLES | WIDER)[path.stem][1])
    for method, then in json.loads(path.with_name("answers.json").read_text())[path.stem].items():
        if np.asarray(then).dtype.kind == "f":
            np.testing.assert_allclose(now[method], then, rtol=1e-9, atol=1e-11, err_msg=method)
        else:
            assert now[method] == then


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_a_released_file_lacks_no_newer_attribute_and_saves_again(path, tmp_path):
    loaded, (model, X) = pl.load(path), fitted_now(path.stem)
    public = [name for name in vars(model) if not name.startswith("_")]
    assert [name for name in public if not hasattr(loaded, name)] == []
    pl.save(loaded, tmp_path / "again.plm")
    assert answers(pl.load(tmp_path / "again.plm"), X) == answers(loaded, X)


if __name__ == "__main__":
    CURRENT.mkdir(parents=True, exist_ok=True)
    record = CURRENT / "answers.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    for name in sorted({*EXAMPLES, *WIDER} - {path.stem for path in FILES}):
        model, X = fitted_now(name)
        pl.save(model, CURRENT / f"{name}.plm")
        known[name] = answers(model, X)
    record.write_text(json.dumps(known) + "\n")
