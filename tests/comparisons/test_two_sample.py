import dataclasses
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from oracles import bures_squared, gaussian_squared, mixture_squared, moments, rbf
from scipy import stats

import kwnb
from kwnb import RBF, Linear, cluster_pooled, two_sample_test

CENTRES = np.array([[0, 0], [5, 0], [0, 5]])
NAMES = np.array(["B", "NK", "T"])


def draw(rng, n, shares=(0.5, 0.35, 0.15)):
    codes = rng.choice(3, n, p=shares)
    return CENTRES[codes] + rng.normal(size=(n, 2)), NAMES[codes]


def pair(seed, n=60, m=45):
    rng = np.random.default_rng(seed)
    (X, labels_x), (Y, labels_y) = draw(rng, n), draw(rng, m)
    return X, Y, labels_x, labels_y


def mmd_squared(k, X, Y):
    return k(X, X).mean() + k(Y, Y).mean() - 2 * k(X, Y).mean()


def assert_uniform(pvalues):
    """For 19 permutations. A valid test fails each of these for one set of seeds in a thousand."""
    low, high = stats.binom.interval(0.999, len(pvalues), 0.05)
    assert low <= np.sum(np.array(pvalues) <= 0.05) <= high
    assert abs(np.mean(pvalues) - 0.525) < 3.3 * np.sqrt(1 / 12 / len(pvalues))


@pytest.mark.parametrize("sizes", [(60, 45), (8, 200), (250, 260)])
@pytest.mark.parametrize("gamma", [0.02, 2])
def test_exact_statistics_match_the_gram_matrices(sizes, gamma):
    (X, Y, labels_x, labels_y), k = pair(0, *sizes), rbf(gamma)
    expected = {
        "gaussian": gaussian_squared(k, X, Y),
        "mixture": mixture_squared(k, X, labels_x, Y, labels_y),
        "mmd": mmd_squared(k, X, Y),
    }
    options = {"kernel": RBF(gamma), "rank": None, "n_permutations": 1}
    for name, value in expected.items():
        result = two_sample_test(X, Y, labels_x, labels_y, statistic=name, **options)
        assert result.statistic == pytest.approx(value, rel=2e-6)
        assert result.retained == pytest.approx(1)


def test_by_component_holds_each_populations_terms():
    (X, Y, labels_x, labels_y), k = pair(1), rbf(0.3)
    table = two_sample_test(X, Y, labels_x, labels_y, kernel=RBF(0.3), n_permutations=9).by_component
    assert table.index.tolist() == ["B", "NK", "T"]
    for name, row in table.iterrows():
        ours, theirs = X[labels_x == name], Y[labels_y == name]
        assert (row.share_x, row.share_y) == pytest.approx((len(ours) / len(X), len(theirs) / len(Y)))
        assert row["location"] == pytest.approx(mmd_squared(k, ours, theirs))
        assert row["location"] + row["shape"] == pytest.approx(gaussian_squared(k, ours, theirs))


def test_a_truncated_statistic_is_that_of_the_kernel_principal_components():
    X, Y = pair(2)[:2]
    pooled, centring = np.vstack([X, Y]), np.eye(105) - 1 / 105
    values, vectors = np.linalg.eigh(centring @ rbf(0.3)(pooled, pooled) @ centring)
    Z = vectors[:, -6:] * np.sqrt(values[-6:])
    result = two_sample_test(X, Y, kernel=RBF(0.3), statistic="gaussian", rank=6, n_permutations=1)
    assert result.statistic == pytest.approx(bures_squared(*moments(Z[:60]), *moments(Z[60:])))
    assert (result.rank, result.retained) == (6, pytest.approx(values[-6:].sum() / values.sum()))
    assert "6 kernel principal components" in result._repr_html_()


@pytest.mark.parametrize("shift", [0, 1e7])
def test_input_space(shift):
    X, Y = pair(3)[:2]
    result = two_sample_test(X + shift, Y + shift, kernel=Linear(), n_permutations=1)
    assert result.statistic == pytest.approx(bures_squared(*moments(X), *moments(Y)))
    assert (result.rank, result.retained) == (2, pytest.approx(1))


@pytest.mark.parametrize("sizes", [(200, 300), (300, 45), (40, 45)])
@pytest.mark.parametrize("decades", [0, 6])
def test_wide_covariances_match_the_svd_of_the_points(sizes, decades):
    """With 50 components the eigenvalues are tried, and a steep spectrum makes them too inaccurate."""
    rng = np.random.default_rng(14)
    X, Y = (rng.normal(size=(n, 50)) * np.logspace(0, -decades, 50) for n in sizes)
    A, B = ((Z - Z.mean(axis=0)) / np.sqrt(len(Z)) for Z in (X, Y))
    shape = np.sum(A**2) + np.sum(B**2) - 2 * np.linalg.norm(A @ B.T, "nuc")
    result = two_sample_test(X, Y, kernel=Linear(), n_permutations=1)
    assert result.statistic == pytest.approx(np.sum((X.mean(axis=0) - Y.mean(axis=0)) ** 2) + shape, rel=1e-6)


def test_the_null_is_that_of_all_splits():
    Z, k = np.random.default_rng(4).normal(size=(7, 2)), rbf(0.5)
    splits = [list(rows) for rows in combinations(range(7), 3)]
    every = np.array([gaussian_squared(k, Z[rows], np.delete(Z, rows, axis=0)) for rows in splits])
    result = two_sample_test(Z[:3], Z[3:], kernel=RBF(0.5), statistic="gaussian", n_permutations=1500)
    gaps = abs(result.null[:, None] - every)
    assert gaps.min(axis=1).max() < 1e-9
    assert stats.chisquare(np.bincount(gaps.argmin(axis=1), minlength=35)).pvalue > 1e-3
    assert result.pvalue == pytest.approx((1 + np.sum(every[gaps.argmin(axis=1)] >= every[0])) / 1501)
    assert result.excess == pytest.approx(result.statistic - result.null.mean())


@pytest.mark.slow
@pytest.mark.parametrize("statistic", [None, "gaussian", "mixture", "mmd"])
def test_false_alarms_are_at_the_nominal_rate(statistic):
    options = {"statistic": statistic, "kernel": RBF(0.1), "n_permutations": 19, "rank": 8}
    results = [two_sample_test(*pair(seed, 40, 25), random_state=seed, **options) for seed in range(150)]
    assert_uniform([result.pvalue for result in results])
    assert_uniform([result.by_component["pvalue"].min() for result in results])
    assert_uniform([result.by_component["raw_pvalue"]["B"] for result in results])
    alarms = sum(result.by_component["share_pvalue"].min() <= 0.05 for result in results)
    assert alarms <= stats.binom.ppf(0.999, len(results), 0.05)  # counts tie, so this one is cautious


def test_by_component_has_raw_and_adjusted_pvalues():
    """Each population has few enough splits to enumerate, which gives its exact raw p-value."""
    rng, k, labels = np.random.default_rng(15), rbf(0.5), np.repeat(NAMES, 3)
    X, Y = rng.normal(size=(2, 9, 2))
    Y[:3] += 3
    result = two_sample_test(X, Y, labels, labels, kernel=RBF(0.5), statistic="gaussian", n_permutations=1999)
    table, splits = result.by_component, [list(rows) for rows in combinations(range(6), 3)]
    for name in NAMES:
        Z = np.vstack([X[labels == name], Y[labels == name]])
        every = np.array([gaussian_squared(k, Z[rows], np.delete(Z, rows, axis=0)) for rows in splits])
        low, high = stats.binom.interval(0.999, 1999, np.mean(every >= every[0] - 1e-9))
        assert (1 + low) / 2000 <= table["raw_pvalue"][name] <= (1 + high) / 2000
    assert table["adjusted"].equals(table["pvalue"])
    assert (table["raw_pvalue"] <= table["adjusted"]).all()
    assert table["raw_pvalue"]["B"] < table["adjusted"]["B"]


def test_one_population_needs_no_adjustment():
    X, Y = pair(16)[:2]
    table = two_sample_test(X, Y, [0] * len(X), [0] * len(Y), n_permutations=39, random_state=0).by_component
    assert table["raw_pvalue"].equals(table["adjusted"])


@pytest.mark.slow
def test_a_change_of_share_is_not_taken_for_a_change_of_shape():
    pvalues, found = [], 0
    for seed in range(100):
        rng = np.random.default_rng(seed)
        (X, labels_x), (Y, labels_y) = draw(rng, 60, (0.8, 0.1, 0.1)), draw(rng, 60, (0.1, 0.8, 0.1))
        options = {"kernel": RBF(0.5), "n_permutations": 19, "rank": 8, "random_state": seed}
        table = two_sample_test(X, Y, labels_x, labels_y, **options).by_component
        pvalues.append(table["pvalue"].min())
        found += table["share_pvalue"]["B"] <= 0.05
    assert_uniform(pvalues)
    assert found == 100


@pytest.mark.parametrize("n", [100, 2000])
def test_excess_is_about_zero_for_one_distribution(n):
    options = {"kernel": RBF(0.1), "n_permutations": 9, "rank": 32}
    results = [two_sample_test(*pair(seed, n, n)[:2], random_state=seed, **options) for seed in range(30)]
    assert stats.ttest_1samp([result.excess for result in results], 0).pvalue > 1e-3
    assert stats.ttest_1samp([result.statistic for result in results], 0).pvalue < 1e-6


@pytest.mark.parametrize("statistic", [None, "gaussian", "mixture", "mmd"])
def test_a_moved_population_is_found_and_named(statistic):
    X, Y, labels_x, labels_y = pair(5, 200, 200)
    Y[labels_y == "NK", 1] += 3
    options = {"statistic": statistic, "n_permutations": 99, "rank": 16, "random_state": 0}
    result = two_sample_test(X, Y, labels_x, labels_y, **options)
    assert result.pvalue == 0.01
    assert result.by_component.query("pvalue <= 0.01").index.tolist() == ["NK"]


@pytest.mark.parametrize("statistic", [None, "gaussian", "mixture", "mmd"])
@pytest.mark.parametrize("kernel", [RBF(0.3), Linear()])
def test_ties_are_not_broken_by_rounding(statistic, kernel):
    X, _, labels, _ = pair(6)
    for points in (X, np.full_like(X, 0.1)):
        result = two_sample_test(
            points, points, labels, labels, kernel=kernel, statistic=statistic, n_permutations=9
        )
        assert result.statistic < 1e-9
        assert result.pvalue == result.by_component["pvalue"].min() == 1
        assert result.by_component["raw_pvalue"].min() == 1
    assert (
        two_sample_test([0.0], [1.0], [0], [0], kernel=kernel, statistic=statistic, n_permutations=9).pvalue
        == 1
    )


def test_a_population_that_one_sample_lacks():
    X, Y, labels_x, labels_y = pair(7, 100, 100)
    labels_y[labels_y == "NK"] = "T"
    table = two_sample_test(X, Y, labels_x, labels_y, statistic="mixture", n_permutations=39).by_component
    assert table.loc["NK", ["location", "shape", "excess", "pvalue", "adjusted", "raw_pvalue"]].isna().all()
    assert (table.share_y["NK"], table.share_pvalue["NK"]) == (0, 1 / 40)
    assert table.drop("NK").notna().all(axis=None)


@pytest.mark.parametrize("statistic", ["gaussian", "mixture"])
def test_untidy_data_gives_the_same_result(statistic):
    X, Y, labels_x, labels_y = pair(8)
    options = {"statistic": statistic, "n_permutations": 19, "rank": 10, "random_state": 1}
    clean = two_sample_test(X, Y, labels_x, labels_y, **options)
    first = pd.DataFrame(X, columns=["u", "v"]).assign(
        gate=pd.Categorical(labels_x, ["T", "none", "NK", "B"])
    )
    second = pd.DataFrame(Y, columns=["u", "v"]).assign(gate=labels_y).reindex(range(50)).iloc[::-1]
    first = first.sample(frac=1, random_state=0).set_axis([0] * len(X))
    untidy = two_sample_test(
        second[["v", "u"]], first[["u", "v"]], second["gate"], first["gate"], nan_policy="omit", **options
    )
    np.testing.assert_allclose(untidy.null, clean.null, rtol=1e-6)
    assert untidy.pvalue == clean.pvalue
    columns = ["location", "shape", "excess", "pvalue"]
    pd.testing.assert_frame_equal(untidy.by_component[columns], clean.by_component[columns])


class Letters(kwnb.Kernel):
    def __call__(self, X, Y=None):
        return np.array([[len(set(x) & set(y)) for y in (X if Y is None else Y)] for x in X], float)

    def diag(self, X):
        return np.array([len(set(x)) for x in X], float)


def test_points_that_are_not_vectors():
    X, Y = ["ab", "abc", "ba", "cab"] * 4, ["xy", "xyz", "yz", "ax"] * 4
    result = two_sample_test(X, Y, kernel=Letters(), n_permutations=39, random_state=0)
    assert result.statistic == pytest.approx(gaussian_squared(Letters(), X, Y))
    assert result.pvalue == 1 / 40


def test_pooled_clusters_are_blind_to_the_samples():
    X, Y, labels_x, labels_y = pair(9, 150, 150)
    found = np.concatenate(cluster_pooled(X, Y, n_clusters=3))
    assert np.mean(NAMES[found] == np.concatenate([labels_x, labels_y])) > 0.95
    order = np.random.default_rng(0).permutation(300)
    many = np.concatenate(cluster_pooled(X, Y, n_clusters=9))
    dealt = cluster_pooled(*np.split(np.vstack([X, Y])[order], [20, 100]), n_clusters=9)
    assert [len(labels) for labels in dealt] == [20, 80, 200]
    assert np.array_equal(np.concatenate(dealt), many[order])


def test_pooled_clusters_keep_a_label_for_omitted_rows():
    X, Y = pair(10)[:2]
    X[3, 1] = np.nan
    labels = cluster_pooled(X, Y, n_clusters=2, nan_policy="omit")
    assert np.flatnonzero(labels[0] < 0).tolist() == [3]
    assert two_sample_test(
        X, Y, *labels, n_permutations=1, nan_policy="omit"
    ).by_component.index.tolist() == [0, 1]
    with pytest.raises(ValueError, match="sample 0 .* row 3"):
        cluster_pooled(X, Y, n_clusters=2, nan_policy="raise")
    with pytest.raises(ValueError, match="n_clusters .* 45"):
        cluster_pooled(Y, n_clusters=46)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels_y": None}, "both labels_x and labels_y"),
        ({"labels_x": None, "labels_y": None, "statistic": "mixture"}, "cluster_pooled"),
        ({"labels_y": [0] * 45}, "none in common"),
        ({"labels_y": ["B"] * 44}, "labels_y has 44 entries"),
        ({"labels_x": np.full((60, 2), 0.5)}, "labels_x .* responsibilities"),
        ({"statistic": "energy"}, "statistic must be one of"),
        ({"n_permutations": 0}, "n_permutations"),
        ({"rank": 0}, "rank"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"Y": np.ones((45, 3))}, "2 feature.* 3"),
        ({"Y": np.full((45, 2), np.nan)}, "Y has no complete rows"),
        ({"Y": np.full((45, 2), np.nan), "kernel": RBF(1)}, "Y .* row 0, column 0.*omit"),
        ({"X": np.zeros((600, 2)), "labels_x": np.arange(600)}, "600 distinct labels.* 500"),
        ({"X": np.arange(12000.0).reshape(-1, 2), "labels_x": ["B"] * 6000, "rank": None}, "GB.*lower rank"),
    ],
)
def test_bad_input(changes, message):
    arguments = dict(zip(["X", "Y", "labels_x", "labels_y"], pair(11))) | changes
    with pytest.raises(ValueError, match=message):
        two_sample_test(**arguments)


def test_slips_get_warnings():
    X, Y, labels_x, labels_y = pair(12)
    with pytest.warns(UserWarning, match="'NK', 'nk'"):
        two_sample_test(X, Y, labels_x, np.char.replace(labels_y, "NK", "nk"), n_permutations=1)
    with pytest.warns(kwnb.AccuracyWarning, match="RBF.from_data"):
        two_sample_test(1000 * X, 1000 * Y, kernel=RBF(1), n_permutations=1)


def test_the_result_is_frozen_and_shows_itself():
    X, Y, *labels = pair(13)
    result = two_sample_test(
        X, Y, *(np.where(z == "T", "<i>", z) for z in labels), statistic="gaussian", n_permutations=19
    )
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.pvalue = 0
    table = result.by_component
    table.iloc[:] = 7
    assert result.by_component["pvalue"].max() <= 1 and not result.null.flags.writeable
    assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert "&lt;i&gt;" in result._repr_html_() and "mean the same" in result._repr_html_()
    ax = Figure().subplots()
    assert result.plot(ax) is ax and sum(bar.get_height() for bar in ax.patches) == 19
    assert [line.get_xdata()[0] for line in ax.lines] == [result.noise_floor, result.statistic]
    assert two_sample_test(X, Y, n_permutations=1).by_component is None
