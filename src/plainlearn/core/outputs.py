"""What models return, and what ``inverse_transform`` takes back."""

from typing import Any, Literal

import numpy as np
from sklearn.utils import check_array

from plainlearn.core.arrays import Data, Floats, Matrix
from plainlearn.core.checks import all_finite, require_finite


def float_type(X: Matrix) -> Any:
    """Transformers return float32 for float32, and float64 for all else."""
    return np.float32 if X.dtype == np.float32 else np.float64


def check_outputs(X: Data, width: int, finite: bool | Literal["allow-nan"] = True) -> Matrix:
    """A transformer's output as floats, dense or CSR. Its column names do not matter."""
    X = check_array(X, "csr", dtype=[np.float64, np.float32], ensure_all_finite=finite)
    if X.shape[1] != width:
        raise ValueError(f"X has {X.shape[1]} columns, but transform returns {width}.")
    return X


def require_finite_answer(model: Any, X: Matrix, answer: Floats, ruled_out: Any = False) -> Floats:
    """Pass on an answer that every value of X went into, which spares a search of X for NaN.

    A class that its prior has ``ruled_out`` may have an infinite score.
    """
    if all_finite(answer):
        return answer
    require_finite(model, X)
    if not (np.isfinite(answer) | (np.isinf(answer) & ruled_out)).all():
        raise ValueError(
            f"X holds values too large for {type(model).__name__}: the answer overflows."
        )
    return answer
