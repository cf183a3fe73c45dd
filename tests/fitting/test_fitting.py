import itertools
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from kernels.test_kernels import Spectrum
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_wine, make_blobs, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state
from sklearn.utils.estimator_checks import check_estimator

from kwnb import (
    RBF,
    Kernel,
    KernelGaussianMixture,
    Laplace,
    Linear,
    Mixture,
    TableKernel,
    cluster_pooled,
    distance,
)

X, BLOBS = make_blobs(150, centers=[[0, 0], [4, 0], [0, 5]], cluster_std=0.5, random_state=0)


def quick(n_components=3, **options):
    return KernelGaussianMixture(n_components, n_init=2, random_state=0, **options)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("noise, factor, gamma", [(0.05, 0.3, 5), (0.08, 0.5, 20)])
def test_rings(noise, factor, gamma, seed):
    points, rings = make_circles(600, noise=noise, factor=factor, random_state=seed)
    model = KernelGaussianMixture(2, kernel=RBF(gamma), random_state=seed)
    assert adjusted_rand_score(rings, model.fit_predict(points)) > 0.95
    assert adjusted_rand_score(rings, GaussianMixture(2, random_state=seed).fit_predict(points)) < 0.5


SHAPES = {
    "moons": lambda seed: make_moons(300, noise=0.06, random_state=seed),
    "close rings": lambda seed: make_circles(300, noise=0.05, factor=0.5, random_state=seed),
    "closer rings": lambda seed: make_circles(400, noise=0.03, factor=0.6, random_state=seed),
    "unequal blobs": lambda seed: make_blobs(
        [300, 80, 25], centers=[[0, 0], [7, 0], [12, 0]], cluster_std=[1.5, 0.7, 0.3], random_state=seed
    ),
    "thin rings": lambda seed: make_circles(600, noise=0.02, factor=0.8, random_state=seed),
    "tiny blobs": lambda seed: make_blobs([60, 5, 5], centers=[[0, 0], [15, 0], [0, 15]], random_state=seed),
    "more rows than the search takes": lambda seed: make_moons(2500, noise=0.06, random_state=seed),
}


@pytest.mark.slow
@pytest.mark.parametrize("units", [(1, 1), (1e4, 1e-2)])
@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_finds_each_shape_in_any_units(shape, units):
    (points, truth), (new, new_truth) = SHAPES[shape](0), SHAPES[shape](1)
    model = KernelGaussianMixture(len(set(truth)), n_init=4, random_state=0)
    assert adjusted_rand_score(truth, model.fit_predict(points * units)) > 0.9
    assert adjusted_rand_score(new_truth, model.predict(new * units)) > 0.9


def test_a_raw_table_is_not_clustered_by_its_widest_column():
    wine, cultivar = load_wine(return_X_y=True, as_frame=True)
    model = KernelGaussianMixture(3, random_state=0)
    assert adjusted_rand_score(cultivar, model.fit_predict(wine)) > 0.85
    assert model.kernel_ == TableKernel.from_data(wine)


@pytest.mark.parametrize("size, d", [(2, 2), (2, 20), (3, 3)])
def test_far_clusters_in_one_column_are_not_scaled_away(size, d):
    points, truth = np.random.default_rng(0).normal(size=(300, d)), np.arange(300) % size
    points[:, 0] += 100 * truth
    assert adjusted_rand_score(truth, quick(size).fit_predict(points)) == 1
    table = pd.DataFrame(points).assign(site="A")
    for given in (points, table):
        labels = np.concatenate(cluster_pooled(given[:100], given[100:], n_clusters=size))
        assert adjusted_rand_score(truth, labels) == 1


def test_rescaling_does_not_hand_the_fit_to_a_flag():
    flag = np.random.default_rng(0).random(len(X)) < 0.5
    assert adjusted_rand_score(BLOBS, quick().fit_predict(np.column_stack([100 * X, flag]))) == 1


def test_the_default_criterion_compares_numbers_of_components():
    found = [quick(size).fit(X).bic(X) for size in (1, 2, 3, 4, 5)]
    plain = [GaussianMixture(size, n_init=5, random_state=0).fit(X).bic(X) for size in (1, 3)]
    assert np.argmin(found) == 2 and found[0] - found[2] == pytest.approx(plain[0] - plain[1], rel=1e-3)


def test_scikit_learns_own_checks():
    results = check_estimator(KernelGaussianMixture(n_init=1), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 30


def test_a_pipeline_and_the_soft_mixture():
    pipeline = make_pipeline(StandardScaler(), quick()).fit(X)
    model, scaled = pipeline[-1], pipeline[0].transform(X)
    assert adjusted_rand_score(BLOBS, pipeline.predict(X)) == 1 and model.kernel_ == RBF.from_data(scaled)
    assert (
        distance(
            model.mixture_, Mixture.from_samples(scaled, pipeline.predict_proba(X), kernel=model.kernel_)
        )
        < 1e-3
    )


@pytest.mark.parametrize("shift", [0, 1e7])
def test_the_linear_kernel_is_ordinary_em(shift):
    models = [quick(size, kernel=Linear()).fit(X + shift) for size in (1, 2, 3, 4)]
    assert np.argmin([model.bic(X + shift) for model in models]) == 2
    plain = Mixture.from_sklearn(GaussianMixture(3, random_state=0).fit(X + shift))
    assert distance(models[2].mixture_, plain) < 1e-4


def test_row_order_column_order_and_missing_rows():
    table = pd.DataFrame(X, columns=["u", "v"])
    model = quick().fit(table)
    messy = quick(nan_policy="omit").fit(table[["v", "u"]].reindex(range(150, -1, -1)))
    np.testing.assert_allclose(messy.predict_proba(table), model.predict_proba(table), atol=1e-6)
    assert distance(model.mixture_, messy.mixture_) < 1e-5


def blobs(rng, n=90, d=4):
    return rng.normal(size=(n, d)) + rng.normal(0, 2, (3, d))[rng.integers(3, size=n)]


def unit_range(points):
    return (points - points.min(axis=0)) / np.ptp(points, axis=0)


TABLES = {
    "blobs": blobs,
    "noise": lambda rng: rng.normal(size=(90, 3)),
    "wide": lambda rng: blobs(rng, d=24),
    "unit range": lambda rng: unit_range(blobs(rng)),
    "ranks": lambda rng: blobs(rng).argsort(axis=0).argsort(axis=0) / 90,
    "binary": lambda rng: rng.integers(2, size=(90, 6)) * 1.0,
    "indicators": lambda rng: np.eye(3)[rng.integers(3, size=(90, 4))].reshape(90, -1),
    "signed zeros": lambda rng: blobs(rng).clip(-1, 1).round(),
    "repeated and constant columns": lambda rng: (
        blobs(rng).round()[:, [0, 1, 1, 2, 3, 3]] * [1, 1, 1, 1, 0, 0]
    ),
    "more rows than the median heuristic takes": lambda rng: unit_range(blobs(rng, n=1100, d=2)),
}


def shuffled(points, rng):
    """The rows and columns in other orders, and the order of the rows."""
    rows, columns = rng.permutation(len(points)), rng.permutation(points.shape[1])
    return points.iloc[rows, columns if (np.diff(columns) < 0).any() else columns[::-1]], rows


@pytest.mark.slow
@pytest.mark.parametrize("kind", TABLES)
def test_no_order_of_rows_or_columns_changes_the_fit(kind):
    for seed, kernel in enumerate([None, None, None, RBF(0.1), Laplace(0.3), Linear()]):
        rng = np.random.default_rng(seed)
        table = pd.DataFrame(TABLES[kind](rng)).add_prefix("x")
        model, (other, rows) = quick(kernel=kernel).fit(table), shuffled(table, rng)
        assert model.kernel_ == (kernel or RBF.from_data(table))
        for given in (other, other.to_numpy()):
            found = quick(kernel=kernel).fit(given)
            np.testing.assert_allclose(
                found.predict_proba(given), model.predict_proba(table)[rows], atol=1e-9
            )
            np.testing.assert_allclose(found.mixture_.weights, model.mixture_.weights, atol=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_only_names_tell_apart_the_columns_of_a_symmetric_design(seed):
    table = pd.DataFrame(itertools.product([0.0, 1.0, 3.0], repeat=3), columns=["a", "b", "c"])
    model, (other, _) = quick().fit(table), shuffled(table, np.random.default_rng(seed))
    np.testing.assert_array_equal(quick().fit(other).predict(table), model.predict(table))
    assert quick().fit(other.to_numpy()).bic(other.to_numpy()) == pytest.approx(model.bic(table))


class Stretched(Kernel):
    def __init__(self, scales):
        self.scales = scales

    def __call__(self, X, Y=None):
        return np.exp(-cdist(X * self.scales, (X if Y is None else Y) * self.scales, "sqeuclidean"))

    def diag(self, X):
        return np.ones(len(X))


@pytest.mark.parametrize("seed", range(8))
def test_an_own_kernel_gets_the_columns_as_they_came(seed):
    points, scales = unit_range(blobs(np.random.default_rng(seed))), np.array([2.0, 1.0, 0.5, 0.0])
    forwards = quick(kernel=Stretched(scales)).fit_predict(points)
    backwards = quick(kernel=Stretched(scales[::-1])).fit_predict(points[::-1, ::-1])
    np.testing.assert_array_equal(forwards, backwards[::-1])


def test_strings():
    rng = np.random.default_rng(0)
    reads = ["".join(rng.choice(list(letters), 30)) for letters in ["AAC", "GTT"] * 30]
    assert (
        adjusted_rand_score([0, 1] * 30, quick(2, kernel=Spectrum(2), n_features=2).fit_predict(reads)) == 1
    )


def test_100_000_points_in_little_memory():
    points, rings = make_circles(100_000, noise=0.05, factor=0.3, random_state=0)
    tracemalloc.start()
    model = quick(2, kernel=RBF(5)).fit(points)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 400e6 and adjusted_rand_score(rings, model.predict(points)) > 0.95


@pytest.mark.parametrize(
    "model, data, cause",
    [
        (quick(5), X[:4], "n_components=5 needs at least 5 distinct points; X has 4"),
        (quick(0), X, "n_components"),
        (quick(n_features=0), X, "n_features"),
        (quick(kernel="rbf"), X, "kernel must be"),
        (quick(), pd.DataFrame(X).assign(donor="a"), "'donor'"),
        (quick(), np.vstack([X, [0, np.nan]]), "row 150, column 1"),
    ],
)
def test_bad_input(model, data, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        model.fit(data)


TEXT = X.astype(str)


@pytest.mark.parametrize(
    "data, cause",
    [
        (pd.Series(X[:, 0]), "2-dimensional|2D"),
        (X[:, 0], "2D"),
        (X[:, 0].tolist(), "2D"),
        (np.char.replace(TEXT, ".", ",").astype(object), "could not convert"),
        (TEXT, "strings"),
        (TEXT.tolist(), "strings"),
        (sparse.csr_array(X), "[Ss]parse"),
        (pd.DataFrame(TEXT), "not numeric"),
    ],
)
def test_arrays_that_scikit_learn_refuses_are_refused(data, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        quick().fit(data)


def test_object_arrays_are_parsed_and_an_own_kernel_takes_any_input():
    np.testing.assert_array_equal(quick().fit(TEXT.astype(object)).predict(X), quick().fit_predict(X))
    own = quick(kernel=Stretched(np.ones(1)))
    np.testing.assert_array_equal(own.fit_predict(pd.Series(X[:, 0])), own.fit_predict(X[:, :1]))
    assert own.fit(sparse.csr_array(X[:, :1])).predict(X[0, 0]).shape == (1,)


def test_omitted_rows_keep_their_place():
    X, blobs = make_blobs(60, centers=[(0, 0), (9, 9)], random_state=0)
    X[3, 0] = np.nan
    labels = KernelGaussianMixture(2, nan_policy="omit", random_state=np.random.default_rng(0)).fit_predict(X)
    assert labels[3] == -1 and adjusted_rand_score(np.delete(blobs, 3), np.delete(labels, 3)) == 1


def test_numpys_global_generator_is_left_alone():
    X, shared = make_blobs(60, random_state=0)[0], check_random_state(None)
    before = pickle.dumps(shared.get_state())
    KernelGaussianMixture(2).fit(X)
    assert pickle.dumps(shared.get_state()) == before
