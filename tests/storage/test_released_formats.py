"""Files that a release wrote must keep their answers. They are never rewritten.

For a new class or format version, run this file as a script: it adds the files that are missing.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

sys.path.append(str(Path(__file__).parent.parent))
from support import ANSWERS
from zoo import EXAMPLES, fitted

import plainlearn
from plainlearn.storage import FORMAT_VERSION

RELEASED = Path(__file__).with_name("released")
CURRENT = RELEASED / f"format_{FORMAT_VERSION}"


def answers(model, X):
    found = {name: getattr(model, name)(X) for name in ANSWERS if hasattr(model, name)}
    if hasattr(model, "kneighbors"):
        found["kneighbors"] = model.kneighbors(X)[0]
    return {
        name: (a.toarray() if sparse.issparse(a) else a)[:9].tolist() for name, a in found.items()
    }


def test_every_example_has_a_released_file():
    assert set(EXAMPLES) <= {path.stem for path in RELEASED.glob("*/*.plm")}


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/*.plm")), ids=lambda path: path.stem)
def test_a_released_file_keeps_its_answers(path):
    now = answers(plainlearn.load(path), EXAMPLES[path.stem][1])
    for method, then in json.loads(path.with_name("answers.json").read_text())[path.stem].items():
        if np.asarray(then).dtype.kind == "f":
            np.testing.assert_allclose(now[method], then, rtol=1e-9, atol=1e-11, err_msg=method)
        else:
            assert now[method] == then


if __name__ == "__main__":
    CURRENT.mkdir(parents=True, exist_ok=True)
    record = CURRENT / "answers.json"
    known = json.loads(record.read_text()) if record.exists() else {}
    for name in sorted(set(EXAMPLES) - {path.stem for path in RELEASED.glob("*/*.plm")}):
        plainlearn.save(fitted(name)[0], CURRENT / f"{name}.plm")
        known[name] = answers(*fitted(name))
    record.write_text(json.dumps(known) + "\n")
