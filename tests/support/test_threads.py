import itertools
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import joblib
import numpy as np
import pandas as pd
import pytest
from samples import random_mixture
from threadpoolctl import threadpool_info, threadpool_limits

import kwnb
from kwnb import RBF, Gaussian, Kernel, Mixture, distance
from kwnb._support import (
    _blas_threads,
    _lapack,
    _progress,
    _threads,
    distribute,
    large_call,
    parallel_map,
    thread_limit,
    uneven_map,
)
from kwnb._support._blas_threads import serial_blas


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
    monkeypatch.setattr(_threads, "_cores", lambda: 1)
    assert job(0) == pytest.approx(expected, abs=1e-9)


def test_nested_work_is_freed_as_it_ends():
    X = np.random.default_rng(0).normal(size=(600, 2))
    tracemalloc.start()
    _threads.parallel_map(lambda _: RBF(1)(X).sum(), range(200))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (2 + _threads._cores()) * 8 * 600**2 + 50e6  # the allowance is for compiling


def test_an_error_in_any_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        _threads.parallel_map(lambda k: 1 / (k - 37), range(100))


@pytest.mark.parametrize("patience, shown", [(0.0, True), (1e9, False)])
def test_only_slow_work_shows_progress(monkeypatch, capsys, patience, shown):
    monkeypatch.setattr(_progress, "PATIENCE", patience)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(_threads, "_cores", lambda: 1)
    job(0)
    assert ("Components" in capsys.readouterr().err) == shown


@pytest.mark.parametrize("n, threads", [(100, 1), (750, 2)])
def test_only_a_large_lone_cost_wakes_blas_threads(n, threads, monkeypatch):
    seen, routine = set(), _lapack._routine

    def watched(*name):
        return lambda *arguments: (seen.update(blas_threads()), routine(*name)(*arguments))

    samples = np.random.default_rng(0).normal(size=(2, n, 3))
    a, b = (Gaussian.from_samples(X, kernel=RBF(1), tol=0) for X in samples)
    monkeypatch.setattr(_lapack, "_routine", watched)
    monkeypatch.setattr(_threads, "_default_threads", lambda: 2)
    with threadpool_limits(2):
        distance(a, b)
    assert seen == {threads}


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def four_cores(monkeypatch):
    """Whatever the machine and its environment."""
    monkeypatch.setattr(_threads, "_cores", lambda: 4)
    for variable in ("OMP_NUM_THREADS", "NUMBA_NUM_THREADS"):
        monkeypatch.delenv(variable, raising=False)
    with threadpool_limits(4):
        yield


class Census:
    """A task that notes its thread. It waits for as many as are expected, and leaves time for any more."""

    def __init__(self, expected):
        self.expected, self.threads, self.complete = expected, set(), threading.Event()

    def __call__(self, _):
        self.threads.add(threading.get_ident())
        if len(self.threads) >= self.expected or not self.complete.wait(20):
            self.complete.set()
        time.sleep(0.002)


def nested_work(expected):
    """How many threads ran it, and how many BLAS had for a large call."""
    census = Census(expected)
    parallel_map(lambda _: parallel_map(census, range(8)), range(8))
    return len(census.threads), max(large_call(blas_threads, 2**20))


LIMITS = {
    "threadpool_limits": threadpool_limits,
    "parallel_config": lambda n: joblib.parallel_config(n_jobs=n),
    "parallel_config, negative": lambda n: joblib.parallel_config(n_jobs=n - 5),
    "parallel_config, prefer": lambda n: joblib.parallel_config(prefer="threads", n_jobs=n),
    "parallel_config, require": lambda n: joblib.parallel_config(require="sharedmem", n_jobs=n),
    "parallel_config, backend": lambda n: joblib.parallel_config("threading", n_jobs=n),
    "n_jobs": thread_limit,
    "n_jobs, negative": lambda n: thread_limit(n - 5),
}


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 2, 4])
@pytest.mark.parametrize("limit", LIMITS)
def test_each_limit_caps_the_pool_and_blas(limit, n, four_cores):
    with LIMITS[limit](n):
        ours, blas = nested_work(n)
    assert ours == blas == n
    assert nested_work(4) == (4, 4)


def test_work_inside_a_task_stays_on_its_thread_and_does_not_wake_blas(four_cores):
    def task(_):
        inner = parallel_map(lambda _: time.sleep(0.002) or threading.get_ident(), range(20))
        return set(inner) == {threading.get_ident()}, large_call(blas_threads, 2**20)

    assert parallel_map(task, range(2)) == [(True, {1})] * 2


def test_a_lone_task_passes_the_threads_to_its_own_loop(four_cores):
    census = Census(4)
    parallel_map(lambda _: parallel_map(census, range(50)), range(1))
    assert len(census.threads) == 4


@pytest.mark.parametrize(
    "n_rows, expected",
    [
        ([4 * 10**5, 10**6, 10**5, 10], [4, 4, 1, 1]),
        ([10**6] * 5, [1] * 5),
        ([1000, 10, 10], [1] * 3),
    ],
    ids=["two that dwarf the rest", "equal ones", "too few rows to divide"],
)
def test_only_a_task_with_much_of_the_work_goes_alone(n_rows, expected, four_cores):
    def task(k):
        with thread_limit(None) as threads:
            return k, threads

    assert uneven_map(task, range(len(n_rows)), n_rows, "Tasks") == list(enumerate(expected))


def test_a_large_call_leaves_blas_held_while_another_call_relies_on_it(four_cores):
    with ThreadPoolExecutor(1) as other, thread_limit(None):
        other.submit((held := serial_blas()).__enter__).result()
        during = large_call(blas_threads, 2**20)
        other.submit(held.__exit__, *NO_ERROR).result()
        assert (during, large_call(blas_threads, 2**20), blas_threads()) == ({1}, {4}, {1})
    assert blas_threads() == {4}


def test_a_sum_is_taken_in_order_whichever_task_ends_first(four_cores):
    rng = np.random.default_rng(0)
    terms, delays = rng.normal(size=(60, 20)) * 10.0 ** rng.integers(-8, 8, (60, 20)), rng.random(60) / 300
    found = _threads.parallel_sum(lambda k: time.sleep(delays[k]) or terms[k].copy(), range(60))
    assert np.array_equal(found, sum(terms)) and not np.array_equal(found, sum(terms[::-1]))


def test_a_sum_does_not_keep_its_terms():
    tracemalloc.start()
    with thread_limit(1):
        total = _threads.parallel_sum(lambda _: np.ones(100_000), range(100))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (total == 100).all() and peak < 4 * total.nbytes


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_the_environment_caps_the_pool(variable, four_cores, monkeypatch):
    monkeypatch.setenv(variable, "2")
    assert nested_work(2) == (2, 2)


def test_n_jobs_overrides_the_surroundings_but_not_an_outer_n_jobs(four_cores):
    with threadpool_limits(1), joblib.parallel_config(n_jobs=1), thread_limit(3):
        assert nested_work(3) == (3, 1)
    with thread_limit(2), thread_limit(-1):
        assert nested_work(2)[0] == 2


NO_ERROR = None, None, None


def test_a_second_thread_can_hold_blas_after_the_first():
    @serial_blas()
    def held():
        return blas_threads()

    before = blas_threads()
    with ThreadPoolExecutor(1) as pool:
        assert [held(), pool.submit(held).result(), held()] == [{1}] * 3
        assert blas_threads() == before
        first, second = serial_blas(), serial_blas()
        first.__enter__(), pool.submit(second.__enter__).result(), first.__exit__(*NO_ERROR)
        assert pool.submit(blas_threads).result() == {1}
        pool.submit(
            second.__exit__, *NO_ERROR
        ).result()  # so the thread that restores is not the one that lowered
        assert blas_threads() == before


def test_a_limit_that_another_thread_holds_caps_the_total_and_is_not_restored(monkeypatch):
    monkeypatch.setattr(_threads, "_cores", lambda: 4)
    before, seen = blas_threads(), set()

    def task(_):
        seen.add((threading.get_ident(), max(blas_threads())))
        time.sleep(0.002)

    with ThreadPoolExecutor(1) as other:
        with threadpool_limits(2):
            other.submit(parallel_map, task, range(32)).result()
        assert len(seen) * max(blas for _, blas in seen) <= 2
        held = serial_blas()
        with threadpool_limits(max(before) + 1):
            other.submit(held.__enter__).result()
            lowered = blas_threads() == {1}  # as before threadpoolctl 3.8, where the last change holds
            if lowered:
                other.submit(held.__exit__, *NO_ERROR).result()
        if not lowered:
            other.submit(held.__exit__, *NO_ERROR).result()
    assert blas_threads() == before


class PerThreadBlas(threading.local):
    internal_api, threads = "mkl", 8

    def get_num_threads(self):
        return self.threads

    def set_num_threads(self, threads):
        self.threads = threads


def test_a_blas_with_a_limit_for_each_thread(monkeypatch, four_cores):
    blas, meeting = PerThreadBlas(), threading.Barrier(4, timeout=60)
    monkeypatch.setattr(_blas_threads, "_libraries", lambda: [blas])
    assert parallel_map(lambda _: (meeting.wait(), blas.threads)[1], range(4)) == [1] * 4
    afterwards = [_threads._pool(3).submit(lambda: blas.threads) for _ in range(9)]
    assert {blas.threads, *(future.result() for future in afterwards)} == {8}


def where(task):
    return task[0], os.getpid(), nested_work(1)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_configured_backend_runs_the_tasks_on_one_thread_each(backend):
    with joblib.parallel_config(backend, n_jobs=2):
        order, processes, threads = zip(*distribute(where, [(k,) for k in range(5)]))
        with thread_limit(1):
            assert distribute(where, [(0,), (1,)]) == [(k, os.getpid(), (1, 1)) for k in range(2)]
    assert order == (0, 1, 2, 3, 4) and os.getpid() not in processes and set(threads) == {(1, 1)}


@pytest.mark.parametrize(
    "config, n",
    [
        ({}, 4),
        ({"n_jobs": 1}, 1),
        ({"n_jobs": 3}, 3),
        ({"backend": "sequential"}, 1),
        ({"prefer": "threads"}, 4),
        ({"prefer": "threads", "n_jobs": 2}, 2),
        ({"require": "sharedmem", "n_jobs": 2}, 2),
    ],
    ids=str,
)
def test_otherwise_tasks_run_on_threads(config, n, four_cores):
    with joblib.parallel_config(**config):
        distribute(census := Census(n), range(64))
    assert len(census.threads) == n


@pytest.mark.parametrize("error", [KeyboardInterrupt, ZeroDivisionError])
@pytest.mark.parametrize("in_caller", [True, False])
def test_a_failure_stops_nested_work_on_the_other_threads(error, in_caller, four_cores):
    meeting, steps, caller = threading.Barrier(2, timeout=60), [], threading.get_ident()

    def task(_):
        meeting.wait()
        if (threading.get_ident() == caller) == in_caller:
            raise error
        parallel_map(lambda k: (time.sleep(0.001), steps.append(k)), range(20_000))

    with pytest.raises(error):
        parallel_map(task, range(2))
    assert len(steps) < 10_000 and nested_work(4) == (4, 4)


def test_an_error_that_a_task_handles_stops_nothing():
    def careful(k):
        with suppress(ZeroDivisionError):
            parallel_map(lambda j: 1 / j, range(4))
        return k

    assert parallel_map(careful, range(50)) == list(range(50))


class Interrupting(Kernel):
    """Sends Ctrl-C once both components are under way, and counts the calls that follow."""

    def __init__(self):
        self.calls = itertools.count()

    def __call__(self, X, Y=None):
        if next(self.calls) == 20:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return RBF(0.5)(X, Y)

    def diag(self, X):
        return np.ones(len(X))


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="needs POSIX signals")
def test_ctrl_c_ends_both_components_and_the_next_call_works(four_cores, ctrl_c):
    X, kernel, expected = np.random.default_rng(0).normal(size=(400_000, 7)), Interrupting(), job(0)
    with pytest.raises(KeyboardInterrupt):
        Mixture.from_samples(X, np.arange(len(X)) % 2, kernel=kernel)
    assert next(kernel.calls) < 100  # the whole job makes thousands
    assert job(0) == pytest.approx(expected, abs=1e-9) and blas_threads() == {4}


def test_nothing_is_drawn_into_a_file_or_a_pipe(monkeypatch, capfd):
    monkeypatch.setattr(_progress, "PATIENCE", 0)
    job(0)
    assert capfd.readouterr() == ("", "")


def test_work_inside_work_has_one_bar(monkeypatch, capsys):
    monkeypatch.setattr(_progress, "PATIENCE", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    parallel_map(lambda _: parallel_map(abs, range(3), "Inner"), range(3), "Outer")
    drawn = capsys.readouterr().err
    assert "Outer" in drawn and "Inner" not in drawn and "\n" not in drawn


def test_plain_python_gives_the_same_numbers():
    code = """
import numpy as np, kwnb
X, Y = np.random.default_rng(0).normal(size=(2, 150, 2))
for kernel in (kwnb.RBF(0.1), kwnb.Matern(1.5, 2), kwnb.Linear()):
    a, b = (kwnb.Mixture.from_samples(Z, Z[:, 0] > 0, kernel=kernel, tol=1e-2) for Z in (X, Y))
    print(kwnb.distance(a, b), kwnb.mmd(a, b))
print(kwnb.two_sample_test(X[:30], Y[:30], n_permutations=3).statistic)
print(kwnb.estimate(*np.random.default_rng(0).normal(size=(2, 20, 25)), block_size=5).squared)
"""
    plain = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-c", code],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    compiled = []
    exec(code, {"print": lambda *values: compiled.extend(values)})
    assert list(map(float, plain.stdout.split())) == pytest.approx(compiled, rel=1e-6)


class Watched(Kernel):
    """Notes the threads that call it, and how many BLAS has meanwhile."""

    def __init__(self):
        self.seen = set()

    def __call__(self, X, Y=None):
        self.seen.add(
            (threading.get_ident(), *(blas.get_num_threads() for blas in _blas_threads._libraries()))
        )
        time.sleep(0.001)
        return RBF(0.2)(X, Y)

    def diag(self, X):
        return np.ones(len(X))


def cohort_work(kernel, samples, n_jobs):
    cells = pd.DataFrame(np.vstack(samples)).assign(file=np.arange(len(samples)).repeat(len(samples[0])))
    cohort = kwnb.Cohort(
        cells.assign(gate=cells[0] > 0), sample="file", label="gate", kernel=kernel, n_jobs=n_jobs
    )
    return [*cohort.pairwise().condensed, cohort.pairwise().noise_level]


def summaries(kernel, samples):
    found = [Mixture.from_samples(X, X[:, 0] > 0, kernel=kernel) for X in samples]
    kernel.seen.clear()
    return found


WITHOUT_N_JOBS = {
    "Gaussian": lambda k, Xs: Gaussian.from_samples(Xs[0], kernel=k).variance_function(Xs[1]),
    "cluster_pooled": lambda k, Xs: kwnb.cluster_pooled(*Xs, n_clusters=2, kernel=k),
    "estimate": lambda k, Xs: kwnb.estimate(*Xs[:2], kernel=k, block_size=15),
    "ConditionalEmbedding": lambda k, Xs: kwnb.ConditionalEmbedding(*Xs[:2], kernel_x=k).given([0, 0]),
}


@pytest.mark.parametrize("name", WITHOUT_N_JOBS)
def test_joblibs_limit_reaches_calls_without_n_jobs(name, four_cores):
    kernel = Watched()
    with joblib.parallel_config(n_jobs=1):
        WITHOUT_N_JOBS[name](kernel, SAMPLES)
    assert kernel.seen == {(threading.get_ident(), *[1] * len(_blas_threads._libraries()))}


@pytest.mark.parametrize("name", WITHOUT_N_JOBS)
def test_blas_is_held_throughout_a_public_call(name, four_cores):
    WITHOUT_N_JOBS[name](kernel := Watched(), SAMPLES)
    assert {n for _, *limits in kernel.seen for n in limits} == {1} and blas_threads() == {4}


def two_sample_work(kernel, samples, n_jobs):
    (X, Y), options = samples[:2], {"kernel": kernel, "n_jobs": n_jobs}
    labels = [(Z > 0) @ [1, 2] for Z in (X, Y)]
    found = kwnb.two_sample_test(X, Y, *labels, n_permutations=29, random_state=0, **options)
    return [
        *found.null,
        *found.by_feature["share"],
        kwnb.estimate(X, Y, *labels, block_size=4, **options).squared,
    ]


def reference_work(kernel, samples, n_jobs):
    reference = kwnb.Reference(np.vstack(samples[2:]), kernel=kernel, block_size=8, n_jobs=n_jobs)
    found, ranking = reference.compare(np.vstack(samples[:2])), reference.rank({"a": samples[0]})
    tables = found.by_point["score"], found.missing, found.by_feature["share"], ranking.to_frame()["squared"]
    return [found.pvalue, found.estimate.squared, *np.concatenate(tables)]


WITH_N_JOBS = {
    "estimate and two_sample_test": two_sample_work,
    "Reference": reference_work,
    "Cohort": cohort_work,
    "Atlas": lambda k, Xs, n_jobs: kwnb.Atlas(kernel=k, rank=8, n_jobs=n_jobs).fit(Xs).squared_distances(Xs),
    "pairwise_distances": lambda k, Xs, n_jobs: (
        kwnb.pairwise_distances(summaries(k, Xs), n_jobs=n_jobs).values
    ),
    "cross_distances": lambda k, Xs, n_jobs: kwnb.cross_distances(
        m := summaries(k, Xs), m[:2], n_jobs=n_jobs
    ),
}
SAMPLES = list(np.random.default_rng(0).normal(size=(5, 60, 2)))


@pytest.mark.slow
@pytest.mark.parametrize("limit", ["n_jobs", "threadpool_limits", "parallel_config"])
@pytest.mark.parametrize("name", WITH_N_JOBS)
def test_a_limit_of_one_keeps_public_calls_on_the_callers_thread(name, limit, four_cores):
    kernel = Watched()
    with nullcontext() if limit == "n_jobs" else LIMITS[limit](1):
        found = WITH_N_JOBS[name](kernel, SAMPLES, 1 if limit == "n_jobs" else None)
    assert kernel.seen == {(threading.get_ident(), *[1] * len(_blas_threads._libraries()))}
    np.testing.assert_allclose(found, WITH_N_JOBS[name](Watched(), SAMPLES, None), atol=1e-7)


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["loky", "multiprocessing"])
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_processes_give_the_matrix_that_threads_do(backend):
    items = [Mixture.from_samples(X, X[:, 0] > 0, kernel=RBF(1)) for X in SAMPLES]
    with joblib.parallel_config(backend, n_jobs=2, max_nbytes=0):  # every array is read-only there
        found = kwnb.pairwise_distances(items)
    np.testing.assert_allclose(found.values, kwnb.pairwise_distances(items).values, rtol=1e-9)


def test_lazy_attributes_of_two_objects_do_not_queue():
    from concurrent.futures import ThreadPoolExecutor

    from kwnb._support import lazy

    both = threading.Barrier(2, timeout=20)

    class Slow:
        @lazy
        def value(self):
            return both.wait()  # broken unless the two run at once

    with ThreadPoolExecutor(2) as pool:
        assert sorted(pool.map(lambda x: x.value, [Slow(), Slow()])) == [0, 1]


@pytest.mark.parametrize("n_changes", range(4))
def test_ctrl_c_while_the_limits_change_leaves_them_as_they_were(n_changes, four_cores, monkeypatch):
    changes, set_limits = itertools.count(), _blas_threads._set_limits

    def interrupted(limits):
        """Stops before or after lowering the limits, or before or after restoring them."""
        if limits and next(changes) == n_changes:
            raise KeyboardInterrupt
        set_limits(limits)
        if limits and next(changes) == n_changes:
            raise KeyboardInterrupt

    a, b = Gaussian(0, 1), Gaussian(1, 1)
    monkeypatch.setattr(_blas_threads, "_set_limits", interrupted)
    with pytest.raises(KeyboardInterrupt):
        distance(a, b)
    assert blas_threads() == {4} and nested_work(4) == (4, 4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_fork_waits_for_a_large_call_that_was_interrupted(monkeypatch):
    ended = threading.Event()

    def ctrl_c():
        raise KeyboardInterrupt

    monkeypatch.setattr(_threads, "checkpoint", ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        large_call(lambda: (time.sleep(1), ended.set()), 2**20)
    child = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(not ended.is_set()))
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_column_is_not_taken_for_a_thread_limit():
    X, Y = (pd.DataFrame(Z, columns=["_n_jobs", "n_jobs"]) for Z in SAMPLES[:2])
    assert kwnb.estimate(X, Y, block_size=8).squared == pytest.approx(
        kwnb.estimate(*SAMPLES[:2], block_size=8).squared
    )
