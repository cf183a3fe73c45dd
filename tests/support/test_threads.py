import multiprocessing
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from samples import random_mixture
from threadpoolctl import threadpool_info, threadpool_limits

from kwnb import RBF, Gaussian, distance
from kwnb._support import _progress, _threads
from kwnb.gaussians import _feature_costs


def job(seed):
    rng = np.random.default_rng(seed)
    return distance(random_mixture(rng, RBF(1), 40_000, size=2), random_mixture(rng, RBF(1), 1500))


def test_several_threads_at_once_leave_blas_as_it_was():
    alone, before = [job(seed) for seed in range(4)], threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(job, range(4))) == pytest.approx(alone, abs=1e-9)
    assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_after_a_call_in_the_parent():
    expected = job(0)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(job, [0]).get(timeout=120) == pytest.approx(expected, abs=1e-9)


def test_the_number_of_threads_does_not_matter(monkeypatch):
    expected = job(0)
    monkeypatch.setattr(_threads._shared, "helpers", 0)
    assert job(0) == pytest.approx(expected, abs=1e-9)


def test_nested_work_is_freed_as_it_ends():
    X = np.random.default_rng(0).normal(size=(600, 2))
    tracemalloc.start()
    _threads.parallel_map(lambda _: RBF(1)(X).sum(), range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (3 + _threads._shared.helpers) * 8 * 600**2 + 50e6  # the allowance is for compiling


def test_an_error_in_any_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        _threads.parallel_map(lambda k: 1 / (k - 37), range(100))


@pytest.mark.parametrize("patience, shown", [(0.0, True), (1e9, False)])
def test_only_slow_work_shows_progress(monkeypatch, capsys, patience, shown):
    monkeypatch.setattr(_progress, "PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(_threads._shared, "helpers", 0)
    job(0)
    assert ("Components" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("n, threads", [(100, 1), (600, 2)])
def test_only_a_large_lone_cost_wakes_blas_threads(n, threads, monkeypatch):
    seen, cost = set(), _feature_costs.feature_cost

    def watched(*arguments):
        seen.update(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")
        return cost(*arguments)

    monkeypatch.setattr(_feature_costs, "feature_cost", watched)
    samples = np.random.default_rng(0).normal(size=(2, n, 3))
    with threadpool_limits(2):
        distance(*(Gaussian.from_samples(X, kernel=RBF(1), tol=0) for X in samples))
    assert seen == {threads}
