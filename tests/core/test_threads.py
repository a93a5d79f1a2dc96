import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from plainlearn import threads
from plainlearn.core.affine import affine
from plainlearn.core.blas import one_blas_thread
from plainlearn.core.pool import Pool
from plainlearn.core.threads import map_blocks, map_items, thread_count


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def two_at_once():
    """Passes only if two threads really work side by side."""
    both = threading.Barrier(2, timeout=60)
    with threads(2):
        return sorted(map_items(lambda _: both.wait(), range(2)))


def test_results_come_back_in_order():
    with threads(3):
        assert map_items(lambda n: n * n, range(500)) == [n * n for n in range(500)]
    assert map_blocks(lambda rows: rows, 0, 4) == []


def test_limits_nest_and_apply_to_n_jobs():
    with threads(4):
        assert [thread_count(n) for n in (None, -1, -2, 2, 9, -9)] == [4, 4, 3, 2, 4, 1]
        with threads(1):
            assert set(map_items(lambda _: threading.get_ident(), range(50))) == {
                threading.get_ident()
            }
        assert thread_count() == 4
    with pytest.raises(ValueError, match="from 1 up"):
        threads(0)


def test_nested_maps_do_not_deadlock():
    with threads(8):
        sums = map_items(lambda n: sum(map_items(lambda m: m, range(n))), range(40))
    assert sums == [n * (n - 1) // 2 for n in range(40)]


@pytest.mark.parametrize("stop", [KeyboardInterrupt, ZeroDivisionError])
def test_an_interruption_drops_the_work_that_has_not_started(stop):
    done = []

    def work(n):
        if n == 3:
            raise stop
        threading.Event().wait(0.001)
        done.append(n)

    with threads(2), pytest.raises(stop):
        map_items(work, range(100_000))
    assert len(done) < 50_000
    assert two_at_once() == [0, 1]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_gets_its_own_pool():
    def child():
        with one_blas_thread():
            os._exit(two_at_once() != [0, 1])

    with one_blas_thread():
        two_at_once()
    process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
    process.start()
    process.join(90)
    assert process.exitcode == 0


def test_the_caller_works_alone_if_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    workers = []
    Pool().share(lambda: workers.append(threading.get_ident()), 2)
    assert workers == [threading.get_ident()]


def test_python_exits_after_ctrl_c_while_a_helper_starts():
    code = """
import contextlib, threading
from plainlearn.core.threads import map_items, threads
start = threading.Thread.start

def interrupted_start(thread):
    threading.Thread.start = start
    start(thread)
    raise KeyboardInterrupt

threading.Thread.start = interrupted_start
for _ in range(2):
    with threads(2), contextlib.suppress(KeyboardInterrupt):
        print(map_items(abs, [-1, -2]))
"""
    assert subprocess.check_output([sys.executable, "-c", code], timeout=120).strip() == b"[1, 2]"


def test_overlapping_holds_give_blas_its_threads_back():
    before = blas_threads()

    def hold(_):
        with one_blas_thread():
            return set(blas_threads())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(hold, range(20))) == [{1}] * 20
    assert blas_threads() == before


def test_products_have_the_same_bits_on_any_thread_count_and_order():
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(9000, 70)), random.normal(size=(70, 3))
    with threads(1):
        alone = affine(X, weights, 2.0)
    with threads(3):
        np.testing.assert_array_equal(affine(np.asfortranarray(X), weights, 2.0), alone)
    np.testing.assert_allclose(alone, X @ weights + 2, atol=1e-12)


@pytest.mark.parametrize("n_outputs", [1, 3, 20])
@pytest.mark.parametrize("n_columns", [1, 6, 40])
def test_products_have_the_same_bits_for_any_type_of_the_same_numbers(n_columns, n_outputs):
    random = np.random.default_rng(0)
    X = random.integers(200, size=(30_000, n_columns)).astype(float)
    weights, offsets = random.normal(size=(n_columns, n_outputs)), random.normal(size=n_outputs)
    scores = affine(X, weights, offsets)
    np.testing.assert_allclose(scores, X @ weights + offsets, atol=1e-10)
    for same in np.asfortranarray(X), np.float32(X), np.uint8(X), X.repeat(2, axis=1)[:, ::2]:
        np.testing.assert_array_equal(affine(same, weights, offsets), scores)
