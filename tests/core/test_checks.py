from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from plainlearn.core.checks import check_features, check_labels, check_weights, weigh_classes
from plainlearn.core.estimator import Estimator, fitting
from plainlearn.core.rows import add_each, training_rows

NUMBERS = np.arange(12).reshape(4, 3)
NAMES = ["a", "b", "c"]


class Model(Estimator):
    @fitting
    def fit(self, X, y=None):
        self.seen_ = check_features(self, X, fitting=True)
        return self


@pytest.mark.parametrize(
    "X",
    [
        NUMBERS.astype(np.uint8),
        NUMBERS.astype(">f4"),
        NUMBERS.astype(object),
        np.asfortranarray(NUMBERS, float),
        np.repeat(NUMBERS, 2, axis=1)[:, ::2],
        NUMBERS.tolist(),
        sparse.csc_matrix(NUMBERS),
        pd.DataFrame(NUMBERS, columns=NAMES, dtype="Int64"),
        pd.DataFrame(NUMBERS),
        pd.DataFrame(NUMBERS, columns=NAMES).astype({"a": "uint8", "b": "Float32"}),
        pd.DataFrame(NUMBERS, columns=NAMES).astype(pd.SparseDtype(int, 0)),
        pl.DataFrame(NUMBERS, schema=NAMES),
    ],
)
def test_every_container_becomes_the_same_read_only_rows(X):
    model = Model().fit(X)
    for seen in (model.seen_, check_features(model, X)):
        np.testing.assert_array_equal(seen, NUMBERS.astype(float), strict=True)
        assert seen.flags.c_contiguous
        assert not seen.flags.writeable


@pytest.mark.parametrize(
    ("X", "cause"),
    [
        ([[1, np.nan]], "NaN"),
        ([[1, np.inf]], "infinity"),
        (np.ma.masked_equal([[1.0, -999.0]], -999), "NaN"),
        (pd.DataFrame({"a": [True, None]}, dtype="boolean"), "NaN"),
        ([1, 2], "2D"),
        (np.empty((0, 2)), "0 sample"),
        ([["a", "b"]], "strings"),
        (np.array([["2020-01-01"]], "datetime64[D]"), "dates"),
        (pd.DataFrame({"a": [1.0], "b": pd.to_datetime(["2020-01-01"])}), "dates"),
        (pl.DataFrame({"a": [1.0], "b": [date(2020, 1, 1)]}), "dates"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "unique"),
        ([[1j]], "Complex"),
        (sparse.csr_array((10**6, 10**6)), "limit is 4 GiB"),
    ],
)
def test_bad_input_names_its_cause_and_leaves_the_fitted_model_alone(X, cause):
    model = Model().fit(NUMBERS)
    with pytest.raises(ValueError, match=cause):
        model.fit(X)
    assert model.n_features_in_ == 3


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_reordered_columns_are_refused(frame):
    model = Model().fit(frame({"a": [1.0], "b": [2.0]}))
    with pytest.raises(ValueError, match="same order"):
        check_features(model, frame({"b": [2.0], "a": [1.0]}))


@given(st.lists(st.integers(-1, 5), min_size=1, max_size=9), st.sampled_from([1, 300]))
def test_labels_are_coded_as_numpy_would(labels, repeats):
    y = np.tile(labels, repeats)
    for spelled in (y, y.astype(float), y > 2, y.astype(str), y.astype(str).astype(object)):
        classes, codes = check_labels(None, spelled, len(y))
        np.testing.assert_array_equal(classes, np.unique(spelled), strict=True)
        np.testing.assert_array_equal(classes[codes], spelled)


@pytest.mark.parametrize(
    ("labels", "dtype"),
    [([2**60, 2**60 + 1], "Int64"), ([2**64 - 2, 2**64 - 1], "UInt64"), ([False, True], "boolean")],
)
def test_nullable_labels_keep_their_type(labels, dtype):
    classes, _ = check_labels(None, pd.Series(labels, dtype=dtype), 2)
    np.testing.assert_array_equal(classes, np.array(labels), strict=True)


@pytest.mark.parametrize(
    ("y", "cause"),
    [
        ([0.5, 1], "continuous"),
        ([np.nan, 1], "NaN"),
        (["a", np.nan], "NaN"),
        (["a", None], "missing"),
        (pd.Series([1, None], dtype="Int64"), "NaN"),
        (np.ma.masked_equal([1, -999], -999), "NaN"),
        (np.array(["2020-01-01", "NaT"], "datetime64[D]"), "NaT"),
        (np.array([1j, 2]), "Complex"),
        ([2**63 + 1, -1], "too large"),
        ([1], "2 rows"),
    ],
)
def test_bad_labels_are_refused(y, cause):
    with pytest.raises(ValueError, match=cause):
        check_labels(None, y, 2)


@pytest.mark.parametrize(
    ("weight", "cause"), [([1, -1], "Negative"), ([0, 0], "zero"), ([1], "shape")]
)
def test_bad_weights_are_refused(weight, cause):
    with pytest.raises(ValueError, match=cause):
        check_weights(weight, 2)


def test_balanced_classes_weigh_the_same():
    codes = np.array([0, 0, 0, 1])
    weight = weigh_classes("balanced", np.array(["a", "b"]), codes, np.array([1.0, 2, 3, 2]))
    np.testing.assert_allclose(np.bincount(codes, weight), [4, 4])


@pytest.mark.parametrize("container", [np.asfortranarray, sparse.csr_array])
def test_reducing_blocks_meets_every_row_once(container):
    X = np.random.default_rng(0).integers(0, 3, size=(1000, 4))
    rows = training_rows(Model(), container(X), X[:, 0], target="number", keep_sparse=True)
    products, starts = rows.reduce(lambda b: (b.X.T @ b.y, [b.start]), add_each, block_rows=7)
    np.testing.assert_array_equal(products, X.T @ X[:, 0])
    assert starts == list(range(0, 1000, 7))
