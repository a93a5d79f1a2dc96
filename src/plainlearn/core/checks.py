"""Input checks. Plainly valid input is accepted at once; scikit-learn judges all the rest."""

from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import validate_data

from plainlearn.core.arrays import (
    Array,
    Data,
    Floats,
    Ints,
    Matrix,
    kernel_ready,
    read_only,
    shared_rows,
)
from plainlearn.core.containers import has_dates, unmasked, unpack
from plainlearn.core.csr import SparseNeeds, kernel_csr, require_sound
from plainlearn.core.threads import map_blocks

MAX_DENSIFIED_BYTES = 4 << 30


def check_features(
    model: Any,
    X: Data,
    *,
    fitting: bool = False,
    keep_sparse: SparseNeeds = False,
    dtype: DTypeLike | None = np.float64,
    finite: bool | Literal["allow-nan"] = True,
) -> Matrix:
    """X as a read-only matrix in C order, or if it is sparse, in the form ``keep_sparse`` names.

    When ``fitting``, the model remembers the columns; otherwise X must match them.
    ``dtype=None`` leaves dense numbers in their own dtype and order, for callers that convert
    block by block. ``finite=False`` is for callers whose own pass meets every value: they call
    ``require_finite`` if their result is not finite.
    """
    if not fitting and not hasattr(model, "n_features_in_"):
        raise NotFittedError(f"This {type(model).__name__} is not fitted yet. Call 'fit' first.")
    matrix = _accept_plain(model, X, fitting)
    if matrix is None:
        refuse_chunks(model, X)
        validate_data(model, X, reset=fitting, skip_check_array=True, ensure_2d=False)  # names
        matrix = _as_numbers(model, X)
        _match_width(model, matrix.shape[1], fitting)
    if sparse.issparse(matrix):
        require_sound(matrix)  # SciPy trusts the indices as blindly as our kernels do
        if not keep_sparse:
            matrix = _densify(model, matrix.tocsr())
        elif matrix.format == "csr" or keep_sparse != "any format":
            matrix = kernel_csr(matrix.tocsr(), keep_sparse)
    if dtype is not None:
        matrix = kernel_ready(matrix, dtype)
    if finite:
        require_finite(model, matrix, allow_nan=finite == "allow-nan")
    return matrix


def _accept_plain(model: Any, X: Data, fitting: bool) -> Matrix | None:
    """The numbers of an X that needs no second look, else None."""
    if (found := unpack(X)) is None:
        return None
    known_names = getattr(model, "feature_names_in_", None)
    if found.names != (None if known_names is None else known_names.tolist()):
        if not fitting or found.names is None:
            return None
        model.feature_names_in_ = np.array(found.names, dtype=object)
    _match_width(model, found.numbers.shape[1], fitting)
    return found.numbers


def is_chunked(X: Data) -> bool:
    """Whether X is a Dask collection or ``Batches``, without importing either."""
    return hasattr(type(X), "__dask_graph__") or hasattr(type(X), "map_reduce")


def refuse_chunks(model: Any, X: Data) -> None:
    """Raise a TypeError that says what to do instead, if X is not in memory."""
    if is_chunked(X):
        raise TypeError(
            f"{type(model).__name__} needs all rows in memory for this, and will not gather "
            "them unasked. Pass X.compute() or a sample of the rows, or use a model that fits "
            "in chunks, such as LogisticRegression, Ridge, GaussianNB, PCA, KMeans or "
            "full-batch gradient descent."
        )


def _as_numbers(model: Any, X: Data) -> Matrix:
    if has_dates(X):
        raise ValueError("X holds dates or durations. TableEncoder turns them into numbers.")
    matrix = check_array(
        unmasked(X), accept_sparse="csr", ensure_all_finite=False, estimator=model, input_name="X"
    )
    return matrix.astype(np.float64) if matrix.dtype.kind == "O" else matrix


def _match_width(model: Any, n_features: int, fitting: bool) -> None:
    if fitting:
        model.n_features_in_ = n_features
    elif n_features != model.n_features_in_:
        raise ValueError(
            f"X has {n_features} features, but {type(model).__name__} "
            f"is expecting {model.n_features_in_} features as input."
        )


def _densify(model: Any, X: Matrix) -> Array:
    needed = 8 * X.shape[0] * X.shape[1]
    if needed > MAX_DENSIFIED_BYTES:
        raise ValueError(
            f"{type(model).__name__} needs dense input, and this sparse X would take "
            f"{needed / 2**30:.1f} GiB; the limit is {MAX_DENSIFIED_BYTES >> 30} GiB. Use a "
            "linear model or MultinomialNB, which keep it sparse, or pass X.toarray()."
        )
    return X.toarray()


def require_finite(model: Any, X: Matrix, *, allow_nan: bool = False) -> None:
    """Raise a ValueError that names NaN or infinity, if X holds one."""
    values = X.data if sparse.issparse(X) else X
    if not all_finite(values, allow_nan=allow_nan):
        found = "infinity" if np.isinf(values).any() else "NaN (a missing value)"
        advice = "" if allow_nan else " TableEncoder fills gaps, and trees accept them."
        raise ValueError(f"Input X contains {found}, which {type(model).__name__} refuses.{advice}")


def all_finite(values: Array, *, allow_nan: bool = False) -> bool:
    """``np.isfinite(values).all()``, on all cores and without a mask as large as the values."""
    if values.dtype.kind != "f":
        return True
    if values.flags.forc:
        values = values.ravel("K")

    def is_clean(rows: slice) -> bool:
        part = values[rows]
        return bool(not np.isinf(part).any() if allow_nan else np.isfinite(part).all())

    return all(map_blocks(is_clean, len(values), shared_rows(len(values), values[:1].size)))


def check_targets(model: Any, y: Data, n_rows: int, *, several: bool = False) -> Floats:
    """Regression targets as float64: a vector, or also a matrix if ``several`` are allowed."""
    y = _given_target(model, y)
    if type(y) is not np.ndarray or y.dtype.kind not in "fiub" or y.ndim != 1:
        y = check_array(y, ensure_2d=False, dtype=np.float64, estimator=model, input_name="y")
        y = y if several else column_or_1d(y, warn=True)
    if not np.isfinite(y).all():
        assert_all_finite(y, input_name="y")
    _require_length("y", y, n_rows)
    return kernel_ready(y)


def check_labels(model: Any, y: Data, n_rows: int, classes: Data = None) -> tuple[Array, Ints]:
    """The sorted classes, and each row's position among them.

    Given ``classes`` (as in ``partial_fit``), a label outside them is an error.

    >>> check_labels(None, ["dog", "cat", "dog"], 3)
    (array(['cat', 'dog'], dtype='<U3'), array([1, 0, 1]))
    """
    y = _given_target(model, y)
    if isinstance(y, list):
        y = _listed_labels(y)
    if type(y) is not np.ndarray or y.ndim != 1 or y.dtype.kind == "c":
        y = column_or_1d(y, warn=True)
    _require_length("y", y, n_rows)
    seen, codes = _factorise(y)
    if seen.dtype.kind == "f":
        assert_all_finite(seen, input_name="y")
        if np.any(seen != np.round(seen)):
            raise ValueError(
                "Unknown label type: continuous. A classifier needs classes; to predict "
                "an amount, use a regressor."
            )
    if classes is None:
        return seen, read_only(codes)
    classes = np.unique(classes)
    position = {label: index for index, label in enumerate(classes.tolist())}
    if unknown := [label for label in seen.tolist() if label not in position]:
        raise ValueError(f"y has labels {unknown[:5]} that are not in the classes {classes}.")
    return classes, read_only(np.array([position[label] for label in seen.tolist()])[codes])


def _listed_labels(labels: list[Any]) -> Array:
    """NumPy would spell a gap among words as "nan", and round integers too unlike for one type."""
    y = np.array(labels)
    if y.ndim == 1 and y.dtype.kind == "U" and "nan" in y and "nan" not in labels:
        raise ValueError("Input y contains NaN.")
    if y.dtype.kind == "f" and all(isinstance(label, int) for label in labels) and labels:
        raise ValueError("Unknown label type: y has whole numbers too large for 64 bits.")
    return y


def _factorise(y: Array) -> tuple[Array, Ints]:
    """``np.unique(y, return_inverse=True)`` without sorting every row."""
    if y.dtype.kind in "iub" and len(y) > 256 and y.min() >= 0 and y.max() < len(y):
        numbers = y.astype(np.intp, copy=False)
        present = np.bincount(numbers) > 0
        codes = numbers.copy() if present.all() else (np.cumsum(present) - 1)[numbers]
        return np.flatnonzero(present).astype(y.dtype), codes
    if y.dtype.kind != "O":
        seen = np.unique(y)
        return seen, np.searchsorted(seen, y)
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        raise ValueError(
            "Unknown label type: y has missing values or objects that are not text. "
            "Give every row a label: all text, or an array of whole numbers of up to 64 bits."
        )
    position = {label: index for index, label in enumerate(sorted(distinct))}
    codes = np.fromiter(map(position.__getitem__, labels), np.intp, len(labels))
    return np.array(list(position), dtype=object), codes


def check_weights(sample_weight: Data, n_rows: int) -> Floats:
    """One finite weight of zero or more for each row, not all zero; all ones by default."""
    weight = check_chunk_weights(sample_weight, n_rows)
    require_some_weight(sample_weight is None or weight.any())
    return weight


def require_some_weight(total: object) -> None:
    if not total:
        raise ValueError("Every sample weight is zero, so there is nothing to fit.")


def check_chunk_weights(sample_weight: Data, n_rows: int) -> Floats:
    """The weights of some of the rows, which may all be zero."""
    if sample_weight is None:
        return read_only(np.ones(n_rows))
    if isinstance(sample_weight, int | float | np.number):
        sample_weight = np.full(n_rows, sample_weight)
    weight = unmasked(sample_weight)
    if type(weight) is not np.ndarray or weight.dtype.kind not in "fiu" or not all_finite(weight):
        weight = check_array(weight, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weight.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weight.shape}, but X has {n_rows} rows.")
    if weight.min() < 0:
        raise ValueError("Negative values in sample_weight: a row cannot count less than never.")
    return kernel_ready(weight)


def class_factors(class_weight: Any, classes: Array, totals: Floats) -> Floats:
    """What ``class_weight`` multiplies each class by, given each class's total weight."""
    if class_weight is None:
        return np.ones(len(classes))
    if isinstance(class_weight, str):  # "balanced": every class that is present weighs the same
        share = totals.sum() / np.count_nonzero(totals)
        return np.divide(share, totals, out=np.zeros(len(classes)), where=totals > 0)
    factors = compute_class_weight(class_weight, classes=classes, y=classes)
    if not (np.isfinite(factors).all() and factors.min() >= 0 and factors @ totals > 0):
        raise ValueError("class_weight must be finite, not negative and not all zero.")
    return factors


def weigh_classes(class_weight: Any, classes: Array, codes: Ints, weight: Floats) -> Floats:
    """The rows' weights, multiplied by their class's weight."""
    if class_weight is None:
        return weight
    totals = np.bincount(codes, weight, len(classes))
    return read_only(weight * class_factors(class_weight, classes, totals)[codes])


def _given_target(model: Any, y: Data) -> Data:
    if y is None:
        name = type(model).__name__
        raise ValueError(f"{name} requires y to be passed, but the target y is None.")
    if hasattr(y, "to_numpy") and not is_chunked(y):
        # scikit-learn would turn nullable integers and booleans into floats, merging large ones.
        is_one_column = hasattr(y, "iloc") and y.shape[1:] == (1,)
        plain = y.iloc[:, 0].to_numpy()[:, None] if is_one_column else y.to_numpy()
        y = y if plain.dtype.kind == "O" and plain.ndim > 1 else plain
    if isinstance(y, np.ndarray) and y.dtype.kind in "mM" and np.isnat(y).any():
        raise ValueError("Input y contains NaT, a missing date or duration.")
    return unmasked(y)


def _require_length(name: str, values: Array, n_rows: int) -> None:
    if len(values) != n_rows:
        raise ValueError(
            f"Found inconsistent numbers of samples: X has {n_rows} rows, {name} has {len(values)}."
        )
