import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from plainlearn.core.arrays import read_only
from plainlearn.core.distances import fill_distances, pack

SHAPES = [(2, 17, 9), (1, 1, 1), (3, 16, 2), (5, 37, 7), (8, 130, 40)]


def queries_and_points(n_queries, n_points, n_features, offset=0.0):
    rows = np.random.default_rng(0).normal(size=(n_queries + n_points, n_features)) + offset
    return read_only(rows[:n_queries]), read_only(rows[n_queries:])


@pytest.mark.parametrize("shape", SHAPES)
def test_distances_far_from_the_origin_match_scipy(shape):
    queries, points = queries_and_points(*shape, offset=1.7e9)
    out = np.empty(shape[:2])
    fill_distances(queries, pack(points), out)
    assert_allclose(out, cdist(queries, points, "sqeuclidean"), rtol=1e-14)


@pytest.mark.parametrize("shape", SHAPES)
def test_panels_hold_the_rows_and_then_zeros(shape):
    points = queries_and_points(*shape)[1]
    rows = pack(points).transpose(0, 2, 1).reshape(-1, shape[2])
    assert_array_equal(rows[: len(points)], points)
    assert not rows[len(points) :].any()
