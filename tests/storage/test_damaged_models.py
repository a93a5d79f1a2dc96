"""Damage that no checksum notices gives a ValueError or a model that answers, and nothing else.

For a longer search, raise TRIALS and set NUMBA_BOUNDSCHECK=1 with a NUMBA_CACHE_DIR of its own.
"""

import json
import random
import zipfile

import numpy as np
import pytest
from scipy import sparse
from sklearn.pipeline import make_pipeline
from support import ANSWERS
from zoo import AMOUNTS, EXAMPLES, LABELS, NUMBERS, TABLE, fitted

import plainlearn as pl
from plainlearn.storage.manifest import Writer

TRIALS = 60
UNFITTED = {"model": {"class": "Ridge", "parameters": {}}}
ODD_VALUES = [None, True, 0, -1, 7, 10**10, 1.5, {"float": "nan"}, "x", [], [[]], UNFITTED]


def nested_pipeline():
    inner = make_pipeline(pl.PCA(2), "passthrough", pl.PolynomialFeatures())
    return make_pipeline(pl.TableEncoder(), inner, pl.GaussianNB()).fit(TABLE, LABELS), TABLE


def table_of_a_pipeline():
    inner = make_pipeline(pl.StandardScaler(), pl.Ridge())
    return pl.TableModel(inner, scale_target=True).fit(TABLE, AMOUNTS), TABLE


SPARSE = sparse.csr_array(np.where(NUMBERS > 0.5, NUMBERS, 0))
COMPOUND = {
    "nested pipeline": nested_pipeline,
    "table of a pipeline": table_of_a_pipeline,
    "sparse neighbours": lambda: (pl.KNeighborsClassifier().fit(SPARSE, LABELS), SPARSE),
    "sparse support vectors": lambda: (pl.SVC().fit(SPARSE, LABELS), SPARSE),
}


def load(path, model_text, arrays=()):
    with zipfile.ZipFile(path, "w") as archive:
        manifest = f'{{"format": "plainlearn-model", "version": 1, "model": {model_text}}}'
        archive.writestr("manifest.json", manifest)
        for name in arrays:
            with archive.open(name, "w") as member:
                np.save(member, arrays[name])
    return pl.load(path)


def places(node):
    for key in node if isinstance(node, dict) else range(len(node))[:4]:
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def damage_a_value(model, chance):
    node, key = chance.choice(list(places(model)))
    if chance.random() < 0.2:
        del node[key]
    else:
        node[key] = chance.choice(ODD_VALUES)


def with_a_damaged_array(arrays, chance):
    name = chance.choice([name for name in arrays if arrays[name].size])
    array, harm = arrays[name].copy(), chance.random()
    if harm < 0.2:  # a size shrinks wherever it occurs, so that the shapes still agree
        old, new = chance.choice(array.shape), slice(chance.randrange(2))
        return {
            name: one[tuple(new if size == old else slice(None) for size in one.shape)]
            for name, one in arrays.items()
        }
    if harm < 0.4:
        array = np.delete(array, 0, axis=chance.randrange(array.ndim))
    else:
        odd = np.array(chance.choice([0, -1, 1, 99, 2**31 - 1, np.nan]))
        array.flat[chance.randrange(array.size)] = odd.astype(array.dtype)
    return arrays | {name: array}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*EXAMPLES, *COMPOUND])
def test_a_damaged_model_is_refused_or_still_answers(name, tmp_path):
    (model, X), writer = COMPOUND[name]() if name in COMPOUND else fitted(name), Writer()
    sound, chance, n_refused = json.dumps(writer.model(model)), random.Random(0), 0
    n_rows = len(X) if isinstance(X, list) else X.shape[0]
    for _ in range(TRIALS):
        node, arrays = json.loads(sound), writer.arrays
        if arrays and chance.random() < 0.4:
            arrays = with_a_damaged_array(arrays, chance)
        else:
            damage_a_value(node, chance)
        try:
            loaded = load(tmp_path / "model.plm", json.dumps(node), arrays)
            for method in [method for method in ANSWERS if hasattr(loaded, method)]:
                assert getattr(loaded, method)(X).shape[0] == n_rows
        except ValueError:  # a ModelFileError, or a width that no longer matches X
            n_refused += 1
        except TypeError as error:  # scikit-learn's answer to n_neighbors=None, which fit allows
            assert "n_neighbors" in str(error)
    assert n_refused


@pytest.mark.parametrize(
    "steps",
    [[], 3, [[]], [["a"]], [["a", 1]], [[1, UNFITTED]], [["a", UNFITTED], ["b", UNFITTED]]],
)
def test_malformed_steps_are_refused(steps, tmp_path):
    with pytest.raises(pl.ModelFileError, match=r"Pipeline.*step|step.*Pipeline"):
        load(tmp_path / "a.plm", json.dumps({"class": "Pipeline", "parameters": {"steps": steps}}))


@pytest.mark.parametrize("depth", [1200, 100_000])
@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        ("[", "]"),
        ('{"tuple": [', "]}"),
        ('{"model": {"class": "Residual", "parameters": {"layers": [', "]}}}"),
        ('{"model": {"class": "Pipeline", "parameters": {"steps": [["a", ', "]]}}}"),
        ('{"model": {"class": "TableModel", "parameters": {"model": ', "}}}"),
    ],
)
def test_deep_nesting_is_refused(opening, closing, depth, tmp_path):
    value = opening * depth + "null" + closing * depth
    with pytest.raises(pl.ModelFileError, match="recursion"):
        load(tmp_path / "a.plm", f'{{"class": "Ridge", "parameters": {{"alpha": {value}}}}}')


def test_pipelines_may_nest_deeply(tmp_path):
    model = pl.Ridge().fit(NUMBERS, AMOUNTS)
    for _ in range(40):
        model = make_pipeline(model)
    pl.save(model, tmp_path / "a.plm")
    loaded = pl.load(tmp_path / "a.plm")
    for _ in range(40):
        loaded, model = loaded[0], model[0]
    np.testing.assert_array_equal(loaded.predict(NUMBERS), model.predict(NUMBERS))
