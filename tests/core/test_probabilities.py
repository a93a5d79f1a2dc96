import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from plainlearn.core.probabilities import best_classes, one_vs_all_probabilities, probabilities


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("convert", [probabilities, one_vs_all_probabilities])
@pytest.mark.parametrize("shape", [(20_000,), (9000, 3), (900, 40)])
def test_the_best_class_is_the_most_probable_however_close_the_scores(shape, convert, dtype):
    random = np.random.default_rng(0)
    sizes = 10.0 ** random.integers(-30, 4, shape[0])
    scores = (random.integers(-3, 4, shape).T * sizes).T.astype(dtype)
    expected = scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)
    assert_array_equal(best_classes(np.arange(40), scores), expected)
    assert_array_equal(convert(scores).argmax(axis=1), expected)


def test_both_tails_of_one_score_are_exact():
    z = np.linspace(-700, 700, 1001)
    assert_allclose(probabilities(z), special.expit(np.column_stack([-z, z])), rtol=1e-14)


def test_one_vs_all_shares_out_the_sigmoids():
    z = np.random.default_rng(0).normal(size=(50, 4))
    each = special.expit(z)
    assert_allclose(one_vs_all_probabilities(z), each / each.sum(axis=1, keepdims=True))
