import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from kernels.test_kernels import Spectrum
from matplotlib.figure import Figure
from oracles import gaussian_squared, rbf
from scipy import stats
from study_simulations import cohort_of, long_table

import kwnb
from kwnb import RBF, Cohort, Gaussian, Laplace, Linear, Mixture, Polynomial, estimate
from kwnb._inputs import read_sample
from kwnb.comparisons import _debiased_transport, _dependence, _minibatches


def normal(rng, n, dimension, changed=False):
    return rng.normal(0.8 * changed / dimension**0.5, 1 + 0.2 * changed, (n, dimension))


def gated(rng, n, shares, moved=0.0):
    labels = rng.choice(len(shares), n, p=shares)
    return rng.normal(size=(n, 2)) + 4 * labels[:, None] + [moved, 0] * (labels == 0)[:, None], labels


def by_definition(k, dimension, m, draws):
    """D_m from fresh blocks and dense Gram matrices, with its standard error."""
    rng, values = np.random.default_rng(1), []
    for _ in range(draws):
        A, A2, B, B2 = (normal(rng, m, dimension, changed) for changed in (False, False, True, True))
        between = np.mean([gaussian_squared(k, ours, theirs) for ours in (A, A2) for theirs in (B, B2)])
        values.append(between - (gaussian_squared(k, A, A2) + gaussian_squared(k, B, B2)) / 2)
    return np.mean(values), stats.sem(values)


class Cauchy(kwnb.Kernel):
    def __call__(self, X, Y=None):
        return 1 / (1 + ((X[:, None] - (X if Y is None else Y)) ** 2).sum(axis=2) / 4)

    def diag(self, X):
        return np.ones(len(X))


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel, oracle, dimension",
    [
        (RBF(0.25), rbf(0.25), 2),
        (RBF(0.02), rbf(0.02), 25),
        (Linear(), lambda X, Y: X @ Y.T, 3),
        (Polynomial(2, 0.3, 1), lambda X, Y: (0.3 * X @ Y.T + 1) ** 2, 2),
        (Cauchy(), Cauchy(), 2),
    ],
    ids=["RBF", "RBF by products", "Linear", "Polynomial", "own"],
)
def test_it_agrees_with_the_definition(kernel, oracle, dimension):
    rng, (expected, error) = np.random.default_rng(0), by_definition(oracle, dimension, 16, 500)
    X, Y = normal(rng, 9000, dimension), normal(rng, 14_000, dimension, True)
    found = estimate(X, Y, kernel=kernel, block_size=16)
    assert abs(found.squared - expected) < 3 * np.hypot(error, found.standard_error) < 0.2 * expected


def test_with_two_blocks_a_side_it_is_one_of_the_dense_sums():
    X, Y = np.random.default_rng(0).normal(size=(2, 4, 3))
    cuts, k = [([0, j], [i for i in (1, 2, 3) if i != j]) for j in (1, 2, 3)], rbf(0.3)
    sums = [
        np.mean([gaussian_squared(k, X[i], Y[j]) for i in ours for j in theirs])
        - (gaussian_squared(k, X[ours[0]], X[ours[1]]) + gaussian_squared(k, Y[theirs[0]], Y[theirs[1]])) / 2
        for ours in cuts
        for theirs in cuts
    ]
    assert abs(np.array(sums) - estimate(X, Y, kernel=RBF(0.3), block_size=2).squared).min() < 1e-12


def test_blocks_of_one_give_mmd_squared():
    def inner(gap, variance):  # E k(x, y) where x − y is N(gap, variance × I), in 3-D at gamma = 0.2
        return (1 + 0.4 * variance) ** -1.5 * np.exp(-0.2 * gap / (1 + 0.4 * variance))

    rng, expected = np.random.default_rng(0), inner(0, 2) + inner(0, 2.88) - 2 * inner(0.64, 2.44)
    found = estimate(normal(rng, 50_000, 3), normal(rng, 70_000, 3, True), kernel=RBF(0.2), block_size=1)
    assert abs(found.squared - expected) < 3 * found.standard_error < 0.1 * expected


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 10, 50, 256])
def test_sample_size_does_not_move_its_mean(dimension):
    rng, kernel = np.random.default_rng(0), RBF(0.5 / dimension)
    means = [
        np.mean(
            [
                estimate(normal(rng, n, dimension), normal(rng, m, dimension, True), kernel=kernel).squared
                for _ in range(repeats)
            ]
        )
        for n, m, repeats in [(200, 200, 150), (200, 3000, 50), (20_000, 20_000, 1)]
    ]
    assert max(means) < 1.1 * min(means)


@pytest.mark.slow
@pytest.mark.parametrize("changed", [False, True])
@pytest.mark.parametrize("dimension, n, m", [(2, 150, 500), (30, 150, 500), (2, 24, 40)])
def test_intervals_cover(dimension, n, m, changed):
    rng, kernel = np.random.default_rng(0), RBF(0.5 / dimension)
    options = {"kernel": kernel, "block_size": min(n // 4, 32)}
    found = [
        estimate(normal(rng, n, dimension), normal(rng, m, dimension, changed), **options) for _ in range(200)
    ]
    truth = by_definition(rbf(kernel.gamma), dimension, found[0].block_size, 600)[0] if changed else 0.0
    assert np.mean([low < truth < high for low, high in (e.interval() for e in found)]) >= 0.9
    assert np.mean([e.standard_error for e in found]) < 2.5 * np.std([e.squared for e in found])


@pytest.mark.slow
@pytest.mark.parametrize("moved_share", [0.0, 0.05])
def test_intervals_cover_with_labels(moved_share):
    rng, kernel = np.random.default_rng(0), RBF(0.2)
    apart = estimate(gated(rng, 5000, [1, 0])[0], gated(rng, 5000, [0, 1])[0], kernel=kernel).squared
    pairs = [
        (gated(rng, 300, [0.4, 0.6]), gated(rng, 500, [0.4 + moved_share, 0.6 - moved_share]))
        for _ in range(100)
    ]
    found = [estimate(X, Y, labels_x, labels_y, kernel=kernel) for (X, labels_x), (Y, labels_y) in pairs]
    values = [e.squared for e in found]
    assert np.mean([low < moved_share * apart < high for low, high in (e.interval() for e in found)]) >= 0.9
    assert np.mean([e.standard_error for e in found]) < 2.5 * np.std(values)
    assert moved_share or abs(np.mean(values)) < 3 * stats.sem(values)


@pytest.mark.slow
@pytest.mark.parametrize("spacing", [1, 0.25], ids=["apart", "overlapping"])
def test_intervals_cover_with_enough_populations_for_pilots(spacing):
    rng, weights, found = np.random.default_rng(0), [0.3, 0.25, 0.2, 0.15, 0.1], []
    for _ in range(60):
        (X, a), (Y, b) = gated(rng, 700, weights), gated(rng, 1500, weights)
        X, Y = (Z - 4 * (1 - spacing) * labels[:, None] for Z, labels in ((X, a), (Y, b)))
        found.append(estimate(X, Y, a, 9 - b, kernel=RBF(0.2), block_size=16))
    values = [e.squared for e in found]
    assert np.mean([low < 0 < high for low, high in (e.interval() for e in found)]) >= 0.9
    assert abs(np.mean(values)) < 0.5 * np.mean([e.standard_error for e in found]) < 1.25 * np.std(values)


@pytest.mark.parametrize("moved", [0, 3])
def test_pilots_skip_most_costs_and_keep_the_estimate(moved, monkeypatch):
    rng, in_full, cost = np.random.default_rng(0), [], _minibatches._debiased
    (X, a), (Y, b) = gated(rng, 3000, rng.dirichlet([9] * 8)), gated(rng, 5000, rng.dirichlet([9] * 7), moved)
    monkeypatch.setattr(_minibatches, "_debiased", lambda *entry: in_full.append(1) or cost(*entry))
    found = estimate(X, Y, a, b, kernel=RBF(0.02))
    assert len(in_full) < 8 * 7 / 2
    # Limits that no cost is below leave nothing to skip.
    monkeypatch.setattr(_debiased_transport, "_pilots", lambda x, y, m: np.full((2, *m.shape), -99.0))
    expected = estimate(X, Y, a, b, kernel=RBF(0.02))
    assert abs(found.squared - expected.squared) < 0.25 * expected.standard_error
    assert found.standard_error == pytest.approx(expected.standard_error, rel=0.1)


def rarely_far(rng, n, proportion):
    far = rng.random(n) < proportion
    return rng.normal(size=(n, 2)) + [4, 0] * far[:, None], far


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*in populations of under")
@pytest.mark.parametrize("proportion", [0.01, 0.05])
def test_a_rare_population_that_a_small_sample_missed_is_no_finding(proportion):
    rng, above = np.random.default_rng(0), []
    for _ in range(80):
        (X, a), (Y, b) = rarely_far(rng, 100, proportion), rarely_far(rng, 1500, proportion)
        above.append(estimate(X, Y, a, ~b, kernel=Linear(), block_size=25).interval()[0] > 0)
    assert np.mean(above) <= 0.05


@pytest.mark.parametrize("n, m, proportion", [(3000, 3000, 0.01), (1000, 3000, 0.01), (3000, 200, 0.15)])
def test_a_population_that_is_really_absent_is_found(n, m, proportion):
    rng = np.random.default_rng(0)
    (X, a), (Y, b) = rarely_far(rng, n, 0), rarely_far(rng, m, proportion)
    low, high = estimate(X, Y, a, b, kernel=Linear()).interval()
    assert 0 < low < 16 * proportion < high


def test_a_count_of_zero_gets_about_the_wilson_interval():
    labels = np.arange(30_000) < 300
    found = estimate(np.zeros(200), 4.0 * labels, None, labels, kernel=Linear())
    wilson = stats.binomtest(0, 200).proportion_ci(method="wilson").high
    assert 0.7 < (found.interval()[1] - found.squared) / (16 * wilson) < 1.3


@pytest.mark.slow
def test_a_rare_value_that_a_small_sample_missed_is_no_finding():
    rng = np.random.default_rng(0)
    found = [estimate(rng.random(130) < 0.01, rng.random(2000) < 0.01, kernel=RBF(1)) for _ in range(100)]
    assert np.mean([e.interval()[0] > 0 for e in found]) <= 0.05
    assert estimate(np.zeros(1000), rng.random(4000) < 0.02, kernel=RBF(1)).interval()[0] > 0


def test_the_contributions_sum_to_the_estimate_plus_a_correction():
    rng, corrections = np.random.default_rng(0), []
    for weights in [[0.5, 0.5]] * 10 + [[0.1, 0.9]] * 10:
        (X, a), (Y, b) = gated(rng, 300, [0.5, 0.5]), gated(rng, 400, weights)
        found = estimate(X, Y, a, b, random_state=rng)
        table = found.to_frame()
        assert np.array_equal(table["contribution"], table["mass"] * table["cost"])
        corrections.append(table["contribution"].sum() - found.squared)
    assert np.median(corrections[:10]) > 0 > min(corrections)
    for found in (estimate(X, Y), estimate(X, X), estimate(X, X, a, a)):
        assert found.to_frame()["contribution"].sum() == found.squared


def test_a_small_population_does_not_look_changed():
    rng, labels = np.random.default_rng(0), np.repeat(["large", "rare"], [1500, 40])
    X, Y = rng.normal(size=(2, 1540, 12)) + 6 * (labels == "rare")[:, None]
    Y[labels == "large", 0] += 0.5
    plain = kwnb.transport(*(Mixture.from_samples(Z, labels, kernel=RBF(0.04), tol=0) for Z in (X, Y)))
    table = estimate(X, Y, labels, labels, kernel=RBF(0.04)).to_frame().set_index("source")
    assert plain.cost[1, 1] > plain.cost[0, 0] and table["target"].tolist() == ["large", "rare"]
    ratios = table["cost"] / table["standard_error"]
    assert abs(ratios["rare"]) < 2 < ratios["large"] and table["block_size"].tolist() == [32, 20]


def test_small_populations_get_a_warning_and_a_lone_point_an_answer():
    rng = np.random.default_rng(0)
    X, Y, labels = *rng.normal(size=(2, 200, 2)), np.repeat([0, 1, 2, 3], [175, 12, 12, 1])
    with pytest.warns(kwnb.AccuracyWarning, match="12% of the points of 'X', 'Y'"):
        found = estimate(X, Y, labels, labels)
    assert np.isfinite(found.to_frame()[["cost", "standard_error"]].to_numpy()).all()


@pytest.mark.parametrize("labelled", [False, True])
def test_only_the_points_matter(labelled):
    rng = np.random.default_rng(0)
    (X, a), (Y, b) = gated(rng, 300, [0.5, 0.5]), gated(rng, 300, [0.3, 0.7], 1.0)
    X, Y, order = X.astype(np.float32).round(1), Y.astype(np.float32).round(1), rng.permutation(300)

    def value(X, Y, a=a, b=b):
        found = estimate(X, Y, *((a, b) if labelled else ()))
        return pytest.approx((found.squared, found.standard_error), rel=1e-6)

    expected, frames = value(X, Y).expected, [pd.DataFrame(Z, columns=["u", "v"]) for Z in (X, Y)]
    assert value(X[order], Y, a[order]) == expected and value(Y, X, b, a) == expected
    assert value(frames[0][["v", "u"]], frames[1]) == expected
    assert value(X.astype(float).tolist(), np.asfortranarray(Y)) == expected
    assert value(1e-6 * X.astype(float), 1e-6 * Y.astype(float)) == expected
    assert estimate(X, Y).kernel == RBF.from_data(X, Y)
    assert estimate(X, Y, random_state=1).squared != estimate(X, Y).squared


@pytest.mark.parametrize("kernel", [RBF(0.2), Laplace(0.5), Linear()], ids=repr)
def test_far_from_the_origin(kernel):
    X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
    assert estimate(X + 1e7, 2 * Y + 1e7, kernel=kernel).squared == pytest.approx(
        estimate(X, 2 * Y, kernel=kernel).squared, rel=1e-6
    )


def test_incomplete_rows_are_refused_or_dropped():
    X, Y = np.random.default_rng(0).normal(size=(2, 130, 2))
    holed = np.insert(X, [3, 50], np.nan, axis=0)
    with pytest.raises(ValueError, match="X has a missing .* row 3"):
        estimate(holed, Y, nan_policy="raise")
    with pytest.raises(ValueError, match="X has a missing .* row 3.*omit"):
        estimate(holed, Y, kernel=RBF(1))
    assert estimate(holed, Y).squared == estimate(X, Y).squared  # these rows are wholly empty
    assert estimate(holed, Y, nan_policy="omit").squared == estimate(X, Y).squared


def test_a_kernel_on_strings():
    rng = np.random.default_rng(0)
    plain, again, rich = (
        ["".join(rng.choice(list("ACGT"), 30, p=p)) for _ in range(60)]
        for p in (None, None, [0.1, 0.4, 0.4, 0.1])
    )
    same, other = (
        estimate(plain, reads, kernel=Spectrum(2), block_size=15).interval() for reads in (again, rich)
    )
    assert same[0] < 0 < same[1] < other[0]


@pytest.mark.slow
def test_a_memory_mapped_file_is_not_copied(tmp_path):
    np.save(tmp_path / "X.npy", np.random.default_rng(0).standard_normal((2, 12_000, 1024), np.float32))
    X, Y = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = estimate(X[:500].astype(float), Y[:500].astype(float)).squared
    assert estimate(X[:500], Y[:500]).squared == expected
    tracemalloc.start()
    with kwnb._support.thread_limit(1):
        estimate(X, Y, kernel=RBF(5e-4))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes


def test_heavy_ties():
    # On {0, 1} a block is one number, its share of ones, so D_m is a finite sum.
    def cost(p, q):
        return 2 * (1 - np.exp(-1)) * ((p - q) ** 2 + (np.sqrt(p - p * p) - np.sqrt(q - q * q)) ** 2)

    shares = np.arange(33) / 32
    gap = stats.binom.pmf(np.arange(33), 32, 0.1) - stats.binom.pmf(np.arange(33), 32, 0.4)
    rng, expected = np.random.default_rng(0), -gap @ cost(shares[:, None], shares) @ gap / 2
    found = estimate(rng.random(20_000) < 0.1, rng.random(9000) < 0.4, kernel=RBF(1))
    assert abs(found.squared - expected) < 3 * found.standard_error < 0.15 * expected
    constant = estimate(np.ones(50), np.zeros(9), kernel=RBF(1), block_size=2)
    assert constant.interval() == pytest.approx([2 - 2 / np.e] * 2)


def test_a_copy_is_at_zero_and_shared_rows_get_a_warning():
    X, labels = gated(np.random.default_rng(0), 600, [0.5, 0.5])
    assert estimate(X, X[::-1]).squared == 0 == estimate(X, X[::-1], labels, labels[::-1]).squared
    with pytest.warns(kwnb.AccuracyWarning, match="share 200 rows"):
        assert estimate(X[:400], X[200:]).standard_error == np.inf


@pytest.mark.slow
@pytest.mark.parametrize("n, size, trials", [(1500, 8, 20), (600, 20, 10), (4000, 5, 10)])
def test_labels_that_separate_nothing_leave_the_estimate_at_zero(n, size, trials):
    rng = np.random.default_rng(0)
    found = [estimate(*rng.normal(size=(2, n, 4)), *rng.integers(size, size=(2, n))) for _ in range(trials)]
    assert abs(np.mean([e.squared / e.standard_error for e in found])) < 1
    assert np.mean([low < 0 < high for low, high in (e.interval() for e in found)]) >= 0.8


def test_the_number_of_pairs_may_pass_the_range_of_32_bits(monkeypatch):
    """On Windows, NumPy 1 counts in 32 bits."""
    X, Y = np.random.default_rng(0).normal(size=(2, 50_000))
    expected, arange = estimate(X, Y, block_size=1), np.arange

    def narrow(*args, **options):
        found = arange(*args, **options)
        return found.astype(np.int32) if found.dtype == np.int64 and not options else found

    monkeypatch.setattr(np, "arange", narrow)
    found = estimate(X, Y, block_size=1)
    assert (found.squared, found.standard_error) == pytest.approx((expected.squared, expected.standard_error))


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"X": [0.0, 1, 2]}, r"'X' has too few points \(down to 3\).*at least 4"),
        ({"block_size": 30}, "'Y' has too few.*at least 60.*at most 25"),
        ({"block_size": 0}, "block_size"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"X": np.arange(5000), "Y": np.arange(5000), "block_size": 2000}, "at most 1,024"),
        ({"Y": np.ones((50, 2))}, "1 feature.* 2"),
        ({"X": np.ones(200), "Y": np.ones(200)}, "All rows are equal"),
        ({"labels_x": np.full((100, 2), 0.5)}, "one label a row"),
        ({"labels_y": [0, 1]}, "labels_y has 2 entries"),
        ({"kernel": "rbf"}, "must be a Kernel"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        estimate(**{"X": np.arange(100.0), "Y": np.arange(50) + 0.5, **changes})


def test_the_result_shows_itself():
    rng = np.random.default_rng(0)
    (X, a), (Y, b) = gated(rng, 300, [0.5, 0.5]), gated(rng, 400, [0.2, 0.8])
    names = np.array(["<b>", "$x_$"])
    found = pickle.loads(pickle.dumps(estimate(X, Y, names[a], b)))
    ax = found.plot(Figure().subplots())
    ax.figure.draw_without_rendering()
    assert len(ax.get_yticklabels()) == 4 and "&lt;b&gt;" in found._repr_html_()
    assert found.interval(0.5)[0] > found.interval()[0] and found.to_frame()["mass"].sum() == pytest.approx(1)
    with pytest.raises(ValueError, match="confidence"):
        found.interval(95)


def test_a_transport_shows_its_sizes():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    small, large, other = (Gaussian.from_samples(Z, kernel=RBF(1)) for Z in (X[:100], X, X[100:]))
    for shown in (repr, lambda result: result._repr_html_()):
        assert "100 and 1,000" in shown(result := kwnb.transport(small, large)) and "estimate" in shown(
            result
        )
        assert "900 and 1,000" in shown(result := kwnb.transport(other, large))
        assert "estimate" not in shown(result)


def like_samples(sizes, dimension=10):
    rng, index = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    table = pd.DataFrame(rng.normal(size=(len(index), dimension))).assign(file=index, site="one")
    return table.assign(gate=rng.random(len(index)) < 0.5)


@pytest.mark.slow
@pytest.mark.parametrize("metric", ["mixture", "gaussian", "mmd"])
def test_debiased_distances_between_like_samples_do_not_follow_size(metric):
    sizes = np.geomspace(130, 1300, 9).astype(int)
    cohort = Cohort(like_samples(sizes), sample="file", label="gate", covariates="site")
    matrix, pairs = cohort.pairwise(metric, debiased=True), np.triu_indices(9, 1)
    with pytest.warns(kwnb.AccuracyWarning, match=r"pairwise\(debiased=True\)"):
        plain = cohort.pairwise(metric).squared[pairs]
    noisiness = np.add.outer(1 / sizes, 1 / sizes)[pairs]
    plain_fit, fit = (stats.linregress(noisiness, y) for y in (plain, matrix.squared[pairs]))
    assert plain_fit.rvalue > 0.8 and abs(fit.slope) < 0.3 * plain_fit.slope
    assert np.mean(abs(matrix.squared[pairs]) < 2 * matrix.standard_error[pairs]) >= 0.9
    assert matrix.block_size == 32 and np.array_equal(matrix.values, np.sqrt(matrix.squared.clip(0)))
    assert np.array_equal(matrix.squared, matrix.squared.T) and not matrix.squared.diagonal().any()


def test_each_debiased_metric_estimates_its_own_quantity():
    table = like_samples([6000, 9000], 1)
    table[0] *= 1 + table["file"]  # N(0, 1) against N(0, 4)
    table.loc[table["gate"] & (table["file"] == 1), 0] += 3
    table.loc[~table["gate"] & (table["file"] == 1), 0] -= 3
    cohort = Cohort(table, sample="file", label="gate", covariates="site", kernel=Linear())
    for metric, expected in {"mixture": 9 + 1, "gaussian": (13**0.5 - 1) ** 2, "mmd": 0}.items():
        matrix = cohort.pairwise(metric, debiased=True)
        assert abs(matrix.squared[0, 1] - expected) < 3 * matrix.standard_error[0, 1] < 2


def test_a_sample_too_small_for_its_blocks_is_named():
    with pytest.warns(kwnb.AccuracyWarning, match="corrects for that. min_points"):
        cohort = Cohort(like_samples([2, 40, 100]), sample="file", features=[0, 1])
    with pytest.raises(ValueError, match="Sample 0 has too few.*min_points"):
        cohort.pairwise(debiased=True)
    with pytest.raises(ValueError, match="Samples 0, 1 have too few.*block_size=32"):
        cohort.pairwise(debiased=True, block_size=32)
    with pytest.raises(ValueError, match="only with debiased=True"):
        cohort.pairwise(block_size=1)


@pytest.mark.parametrize("n", [12, 24, 60, 127])
def test_a_default_block_size_below_32_gets_a_warning(n):
    X, Y = np.random.default_rng(0).normal(size=(2, 128, 2))
    with pytest.warns(kwnb.AccuracyWarning, match=f"Sample 'Y' has under 128 .* from 32 to {n // 4}"):
        found = estimate(X, Y[:n])
    assert found.squared == estimate(X, Y[:n], block_size=n // 4).squared
    assert estimate(X, Y).block_size == 32


def test_the_sample_that_lowers_a_cohorts_block_size_is_named():
    Z = np.random.default_rng(0).normal(size=(3, 150, 2))
    cohort = cohort_of(long_table(Z[0], Z[1, :8], Z[2], site="one"), False)
    with pytest.warns(kwnb.AccuracyWarning, match="Sample 'b' has under 128 .*min_points.*block_size=2"):
        matrix = cohort.pairwise(debiased=True)
    assert np.array_equal(matrix.squared, cohort.pairwise(debiased=True, block_size=2).squared)


@pytest.mark.parametrize(
    "n, m, dimension, fraction, noise, kernel",
    [
        (400, 400, 10, 0.75, 0.02, None),
        (40, 40, 10, 0.75, 0.02, None),
        (200, 200, 2, 0.75, 0.02, None),
        (400, 400, 50, 0.25, 0.3, None),
        (400, 400, 50, 0.25, 0.1, Laplace(0.1)),
        (3000, 150, 5, 0.5, 0.02, Linear()),
        (150, 3000, 20, 0.5, 0.1, None),
        (15_000, 15_000, 20, 0.75, 0.02, None),
    ],
)
def test_near_copies_get_a_warning(n, m, dimension, fraction, noise, kernel):
    rng, copied = np.random.default_rng(0), int(fraction * m)
    X, Y = rng.normal(1e7, 1, (n, dimension)), rng.normal(1e7, 1, (m, dimension))
    Y[:copied] = rng.normal(X[rng.choice(n, copied, replace=copied > n)], noise)
    for pair in ((X, Y), (Y, X)):
        with pytest.warns(kwnb.AccuracyWarning, match="near copies"):
            assert estimate(*pair, kernel=kernel, block_size=8).standard_error == np.inf


def test_repeated_rows_get_a_warning():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(2, 200, 10))
    counts = rng.poisson(2, (2, 200, 4))
    for first, second, times in [
        (X, np.repeat(Y, 2, axis=0), 2),
        (X, np.tile(Y[:50], (3, 1)), 3),
        (X, np.vstack([Y, Y[:100]]), 2),
        (counts[0], np.tile(counts[1], (2, 1)), 2),
    ]:
        with pytest.warns(kwnb.AccuracyWarning, match=f"rows of 'Y' are repeated exactly {times} times"):
            found = estimate(first, second)
        with pytest.warns(kwnb.AccuracyWarning, match="has no interval"):
            assert found.interval() == (-np.inf, np.inf)
        with pytest.warns(kwnb.AccuracyWarning, match="are repeated exactly"):
            assert kwnb.Reference(first).compare(second).estimate.standard_error == np.inf
    many = rng.normal(size=(10_000, 10))
    estimate(X, np.vstack([many, many[:400]]))  # as when a few cells fall in two gates


CENTRES = np.random.default_rng(1).normal(0, 5, (150, 10))
INDEPENDENT = {
    "one column": lambda rng, n, change: rng.normal(change, 1, (n, 1)),
    "rounded": lambda rng, n, change: rng.normal(change, 1, (n, 1)).round(2),
    "heavy tails": lambda rng, n, change: rng.standard_cauchy((n, 3)) + change,
    "counts": lambda rng, n, change: rng.poisson(1 + change, (n, 5)),
    "mostly zeros": lambda rng, n, change: (
        rng.lognormal(size=(n, 6)) * (rng.random((n, 6)) < 0.5 - change / 3)
    ),
    "tight clusters": lambda rng, n, change: rng.normal(rng.choice(CENTRES[100 * change :], n), 0.02),
    "a finite pool": lambda rng, n, change: rng.choice(CENTRES[100 * change :], n),
    "collapsed": lambda rng, n, change: rng.normal(0, 1 - 0.99 * change, (n, 10)),
}


@pytest.mark.parametrize("kind", INDEPENDENT)
def test_independent_samples_get_no_warning(kind):
    rng = np.random.default_rng(0)
    samples = [INDEPENDENT[kind](rng, n, change) for n in (20, 60, 200, 700) for change in (0, 1)]
    cohort_of(long_table(*samples, site="one"), False).pairwise(debiased=True, block_size=8)
    for X, Y in pairwise(samples):
        estimate(X, Y, block_size=8)


def test_a_cohort_names_its_dependent_samples():
    Z = np.random.default_rng(0).normal(size=(3, 200, 50))
    for last, message in [
        (Z[1].astype(np.float32), r"\('b', 'd'\), many rows of one are near copies"),
        (Z[1, :150], r"\('b', 'd'\) seem to share 150 rows"),
        (np.tile(Z[1] + 1, (2, 1)), "rows of 'd' are repeated"),
        (Z[1].cumsum(axis=0) / 10, "In sample 'd': The rows depend on each other"),
        (Z[1, ::-1], r"\('b', 'd'\) hold the same rows"),
    ]:
        with pytest.warns(kwnb.AccuracyWarning, match=message):
            matrix = cohort_of(long_table(*Z, last, site="one"), False).pairwise(debiased=True)
        assert np.isfinite(matrix.standard_error[:3, :3]).all()
        assert np.isinf(matrix.standard_error[3, 1]) == (matrix.squared[3, 1] != 0)
    assert matrix.squared[1, 3] == 0 != matrix.squared[0, 3]


def test_samples_that_are_paired_row_by_row_get_a_warning():
    X, noise = np.random.default_rng(0).normal(size=(2, 200, 200))
    with pytest.warns(kwnb.AccuracyWarning, match="far below 0"):
        estimate(X, 0.7 * X + 0.51**0.5 * noise)


def test_the_two_nearest_rows_are_found_across_blocks():
    rng = np.random.default_rng(0)
    rows, skipped = rng.normal(size=(2049, 3)), np.append(rng.integers(2049, size=60), [2048, *[-1] * 39])
    nearest, ratios = _dependence._ratio_test(Linear(), X := rows[skipped] + 0.01, read_sample(rows), skipped)
    squared = ((X[:, None] - rows) ** 2).sum(axis=2)
    squared[np.arange(61), skipped[:61]] = np.inf
    assert np.array_equal(nearest, squared.argmin(axis=1))
    np.testing.assert_allclose(ratios, np.divide(*np.sort(squared)[:, :2].T), rtol=1e-9)


@pytest.mark.parametrize("far", [1e6, 1e9])
def test_a_remote_population_changes_no_other_linear_cost(far):
    labels, (X, Y) = np.arange(600) // 200, np.random.default_rng(0).normal(size=(2, 600, 3))

    def costs(shift):
        moved = np.outer(labels == 2, [shift] * 3) + 20 * labels[:, None]
        return estimate(X + moved, Y + moved, labels, labels, kernel=kwnb.Linear()).to_frame()["cost"]

    np.testing.assert_allclose(costs(far), costs(0), atol=1e-6)


def test_costs_too_large_to_square_are_refused():
    X, Y = np.random.default_rng(0).normal(size=(2, 200, 3)) * 1e80
    with pytest.raises(ValueError, match="too far apart under Linear"):
        estimate(X, Y, kernel=kwnb.Linear())


def test_the_pilots_of_many_populations_take_few_pairs_at_a_time(monkeypatch):
    sizes, pairs = [], _minibatches.Minibatches.pairs

    def counted(*arguments):
        found = pairs(*arguments)
        sizes.append(sum(len(own.costs) for own in found))
        return found

    monkeypatch.setattr(_minibatches.Minibatches, "pairs", counted)
    labels = np.arange(70 * 128) // 128
    X, Y = np.random.default_rng(0).normal(size=(2, len(labels), 1)) + labels[:, None]
    estimate(X, Y, labels, labels, kernel=RBF(0.01), block_size=1)
    assert max(sizes) <= 2**21 < 70**2 * 1024 < sum(sizes)
