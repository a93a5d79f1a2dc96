"""The kernels against NumPy, and the compiled route against the layers that it stands for."""

import os
import platform
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from scipy import sparse
from scipy.special import expit

import plainlearn
from plainlearn import MLPClassifier, MLPRegressor, NetworkClassifier, nn
from plainlearn.core.kernels import kernel
from plainlearn.nn import compiled_cost, network, recurrent
from plainlearn.nn.compiled_forward import DenseChain
from plainlearn.nn.instructions import exp, get, put, sigmoid, tanh
from plainlearn.nn.products import grid, product

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(530, 300)) * (RANDOM.random((530, 300)) < 0.2)
X[7] = 0
CLASSES = RANDOM.integers(37, size=len(X))
SETTINGS = {"max_iter": 2, "tol": None, "random_state": 0, "alpha": 0.3}


def unsorted(table):
    backwards = sparse.csr_array(table[:, ::-1])
    return sparse.csr_array((backwards.data, 299 - backwards.indices, backwards.indptr))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("sizes", [(1, 1, 1), (6, 256, 32), (7, 257, 33), (245, 5, 15)], ids=str)
def test_product_at_the_edges_of_its_tiles(sizes, dtype):
    A, B, bias = (
        RANDOM.integers(-9, 9, shape).astype(dtype) for shape in (sizes[:2], sizes[1:], sizes[2])
    )
    np.testing.assert_array_equal(product(grid(A), B, bias), A @ B + bias)
    np.testing.assert_array_equal(product(grid(A.T.copy()).transposed(), B), A @ B)


@kernel
def three_functions(x, out):
    for j in range(0, x.shape[1], len(get(x, 0, 0))):
        put(out, 0, j, exp(get(x, 0, j)))
        put(out, 1, j, sigmoid(get(x, 0, j)))
        put(out, 2, j, tanh(get(x, 0, j)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vector_functions_are_right_to_the_last_few_bits(dtype):
    sizes = np.geomspace(1e-30, 0.97 * np.log(np.finfo(dtype).max), 3001)
    x = np.r_[sizes, -sizes, 0, 1e30, -1e30, np.inf, -np.inf, np.nan].astype(dtype)
    found = np.empty((3, len(x)), dtype)
    with np.errstate(over="ignore"):
        three_functions(x[None], found)
        expected = [function(np.float64(x)) for function in (np.exp, expit, np.tanh)]
    np.testing.assert_allclose(found, expected, rtol=3 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (MLPClassifier((50, 1, 17), batch_size=131), CLASSES),
        (MLPClassifier((33, 15), batch_size=529), CLASSES),
        (MLPClassifier((120, 260), batch_size=50), CLASSES),
        (MLPClassifier(40, "tanh", solver="sgd", output="sigmoid"), CLASSES),
        (MLPClassifier(40, "logistic", solver="lbfgs"), CLASSES < 9),
        (MLPClassifier(3), RANDOM.random((len(X), 1100)) < 0.5),
        (MLPRegressor(hidden_layer_sizes=(), batch_size=1), np.c_[CLASSES, -CLASSES]),
        (MLPRegressor("poisson", 40, "identity", batch_size=1000), CLASSES % 3),
        (NetworkClassifier([nn.Dense(9), nn.Dense(8), nn.Tanh(), nn.Dense(7), nn.ReLU()]), CLASSES),
    ],
)
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_compiled_route_learns_what_the_layers_do(model, y, container, monkeypatch):
    def learn():
        model.set_params(**SETTINGS).fit(container(X), y, 1 + CLASSES)
        scores = model.activations(container(np.tile(X, (4, 1))))
        return np.r_[model.parameters_, model.loss_curve_, scores.ravel()]

    monkeypatch.setattr(network, "_COMPILED_WORK", 0)
    compiled = learn()
    assert model._network.compiled
    monkeypatch.setattr(DenseChain, "of", lambda *_: None)
    np.testing.assert_allclose(compiled, learn(), rtol=1e-9, atol=1e-10)


@pytest.mark.parametrize("sizes", [20, (150, 150)], ids=["small", "large"])
@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_same_bits_for_any_threads_interruptions_and_storage(solver, sizes, monkeypatch):
    monkeypatch.setattr(compiled_cost, "_UNINTERRUPTED_WORK", 1)
    answers = set()
    for n, rows in [(1, X), (2, X), (5, X), (2, unsorted(X))]:
        with plainlearn.threads(n):
            model = MLPClassifier(sizes, solver=solver, **SETTINGS).fit(rows, CLASSES)
            answers.add((model.predict_proba(X).tobytes(), model.loss_))
    assert len(answers) == 1


def test_an_interrupted_epoch_stops_every_thread(monkeypatch):
    work, n_calls = compiled_cost._work, []

    def interrupted(*arguments):
        n_calls.append(1)
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        time.sleep(0.001)
        return work(*arguments)

    monkeypatch.setattr(compiled_cost, "_UNINTERRUPTED_WORK", 1)
    monkeypatch.setattr(compiled_cost, "_work", interrupted)
    with plainlearn.threads(3), pytest.raises(KeyboardInterrupt):
        MLPClassifier((150, 150), batch_size=5, **SETTINGS).fit(X, CLASSES)
    assert len(n_calls) < 500  # of over 1,000 tasks


@pytest.mark.parametrize("n_rows", [1, 7])
def test_an_lstm_reads_a_sequence_the_same_in_spans(n_rows, monkeypatch):
    model, rows = NetworkClassifier([nn.LSTM(19)], **SETTINGS), X[:7, :45].reshape(7, 9, 5)
    given = model.fit(rows, CLASSES[:7]).parameters_, rows[:n_rows], CLASSES[:n_rows]
    whole = np.r_[model.cost_and_gradient(*given)]
    monkeypatch.setattr(recurrent, "_UNINTERRUPTED_WORK", 15_000)
    monkeypatch.setattr(recurrent, "_MANY_WEIGHTS", 0)
    np.testing.assert_allclose(np.r_[model.cost_and_gradient(*given)], whole, atol=1e-14)


def test_edited_weights_count_for_many_rows_too():
    model = MLPRegressor(hidden_layer_sizes=(20, 20), **SETTINGS).fit(X, CLASSES)
    model.coefs_[0] *= 2
    for square in (model.coefs_[1], model.coefs_[1].T):
        model.coefs_[1] = square
        np.testing.assert_allclose(model.predict(X)[:3], model.predict(X[:3]))
    model.coefs_[1:] = model.coefs_[1][:, :5], model.coefs_[2][:5]
    model.intercepts_[1] = model.intercepts_[1][:5]
    np.testing.assert_allclose(model.predict(X)[:3], model.predict(X[:3]))


@pytest.mark.parametrize("fitted_on", [np.float32, np.float64])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_unsorted_sparse_rows_are_left_as_they_are(dtype, fitted_on):
    given = unsorted(X.astype(dtype))
    model = MLPClassifier(warm_start=True, **SETTINGS).fit(X.astype(fitted_on), CLASSES)
    found = model.fit(given, CLASSES).predict_proba(given)
    np.testing.assert_allclose(found, model.predict_proba(X), rtol=1e-4)
    np.testing.assert_array_equal(given.indices, unsorted(X).indices)
    np.testing.assert_array_equal(given.toarray(), X.astype(dtype))


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
@pytest.mark.parametrize(("value", "name"), [(np.nan, "NaN"), (-np.inf, "infinity")])
def test_no_activation_hides_a_value_that_is_not_finite(activation, value, name):
    model = MLPClassifier(20, activation, **SETTINGS).fit(X, CLASSES)
    model.coefs_[0][:] = abs(model.coefs_[0])
    spoilt = X.copy()
    spoilt[-1, -1] = value
    for rows in (spoilt, spoilt[-2:], sparse.csr_array(spoilt)):
        with pytest.raises(ValueError, match=name):
            model.predict(rows)


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86 processor")
def test_on_a_processor_with_short_vectors_and_no_fused_multiply_add(tmp_path):
    old = {"CPU_NAME": "x86-64", "CPU_FEATURES": "+sse2", "BOUNDSCHECK": "1", "CACHE_DIR": tmp_path}
    settings = os.environ | {f"NUMBA_{name}": str(value) for name, value in old.items()}
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", __file__]
    subprocess.run(command, env=settings, check=True)
