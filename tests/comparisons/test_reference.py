import pickle
import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from kernels.test_kernels import Spectrum
from matplotlib.figure import Figure
from oracles import rbf
from pandas.testing import assert_frame_equal, assert_series_equal
from scipy import stats
from test_estimates import Cauchy, by_definition, normal
from threadpoolctl import threadpool_limits

import kwnb
from kwnb import RBF, Linear, Polynomial, Reference


def clusters(rng, kinds, dimension=20):
    return np.random.default_rng(0).normal(0, 1.5, (8, dimension))[kinds] + rng.normal(
        size=(len(kinds), dimension)
    )


def figures(found):
    return [found.pvalue, found.estimate.squared, found.estimate.standard_error]


@pytest.mark.slow
@pytest.mark.parametrize("n, m", [(8, 2), (4, 4)])
def test_the_pvalue_is_uniform_over_all_splits(n, m):
    """An exact test gives the kth most extreme of N splits a p-value of k / N, or more if it ties."""
    Z = np.random.default_rng(n).normal(size=(n + m, 3))
    splits = [list(rows) for rows in combinations(range(n + m), m)]
    found = [
        Reference(np.delete(Z, rows, axis=0), kernel=RBF(0.1), block_size=2).compare(
            Z[rows], n_permutations=1999
        )
        for rows in splits
    ]
    pvalues, expected = np.sort([x.pvalue for x in found]), np.arange(1, len(splits) + 1) / len(splits)
    assert (
        pvalues > expected - 4 * np.sqrt(expected * (1 - expected) / 2000) - 1e-9
    ).all() and pvalues.mean() < 0.6


NULLS = {
    "normal": (lambda rng, n: rng.normal(size=(n, 30)), None),
    "skewed, under Linear": (lambda rng, n: rng.lognormal(0, 0.5, (n, 3)) + 1e6, Linear()),
    "binary": (lambda rng, n: rng.random((n, 4)) < 0.3, None),
}


@pytest.mark.slow
@pytest.mark.parametrize("size", [1, 2, 20, 300])
@pytest.mark.parametrize("kind", NULLS)
def test_false_alarms(kind, size):
    rng, (draw, kernel) = np.random.default_rng(size), NULLS[kind]
    pvalues = np.array(
        [
            Reference(draw(rng, 100), kernel=kernel, block_size=50)
            .compare(draw(rng, size), n_permutations=39)
            .pvalue
            for _ in range(300)
        ]
    )
    assert (pvalues <= 0.05).sum() <= stats.binom.ppf(0.9995, 300, 0.05)
    assert kind == "binary" or stats.kstest(pvalues - rng.random(300) / 40, "uniform").pvalue > 0.001


@pytest.mark.slow
def test_the_level_holds_where_only_some_rows_are_kept():
    rng, pvalues = np.random.default_rng(0), []
    for seed in range(300):
        X, Y = np.sort(rng.poisson(20, 400)), np.sort(rng.poisson(20, 90))  # in order, and with ties
        pvalues.append(Reference(X, n_points=100, random_state=seed).compare(Y, n_permutations=39).pvalue)
    assert stats.kstest(pvalues - rng.random(300) / 40, "uniform").pvalue > 0.001


def test_repeated_rows_are_found_and_named():
    rng = np.random.default_rng(0)
    reference, batch = Reference(rng.normal(size=(600, 100))), rng.normal(size=(100, 100))
    assert reference.compare(batch).pvalue > 0.01
    assert reference.compare(batch + 0.1).pvalue <= 0.005
    found = reference.compare(np.vstack([batch, batch[:8]]))
    assert found.pvalue <= 0.01 and "equal another row is 14.8 percentage points higher" in found.summary()


@pytest.mark.parametrize("size", [10, 300])
def test_one_row_logged_twice_and_rows_of_the_reference_itself_are_no_finding(size):
    X, Y = np.split(np.random.default_rng(size).normal(size=(3000 + size, 20)), [3000])
    for batch in (np.vstack([Y, Y[:1]]), X[:size]):
        assert not (Reference(X).compare(batch).to_frame().query("kind == 'repeats'")["adjusted"] < 0.2).any()


@pytest.mark.slow
def test_the_estimate_agrees_with_the_definition():
    rng, (expected, error) = np.random.default_rng(0), by_definition(rbf(0.25), 2, 16, 500)
    reference = Reference(normal(rng, 30_000, 2), kernel=RBF(0.25), block_size=16)
    found = reference.compare(normal(rng, 9000, 2, True)).estimate
    assert abs(found.squared - expected) < 3 * np.hypot(error, found.standard_error) < 0.2 * expected


@pytest.mark.slow
@pytest.mark.parametrize("n, sizes", [(64, (40, 100)), (500, (1000, 300))])
def test_intervals_of_differences_cover(n, sizes):
    """With minibatches of one point under Linear(), the estimand is the squared distance between means."""
    rng, found = np.random.default_rng(n), []
    for _ in range(200):
        batches = {shift: rng.normal(shift, 1, (size, 4)) for shift, size in zip((0.5, 0.4), sizes)}
        reference = Reference(rng.normal(size=(n, 4)), kernel=Linear(), block_size=1)
        gap = reference.rank(batches).difference(0.5, 0.4)
        found.append([gap.squared, gap.standard_error, *gap.interval()])
    values, errors, low, high = np.transpose(found)
    truth = 4 * (0.5**2 - 0.4**2)
    assert abs(values.mean() - truth) < 3 * stats.sem(values)
    assert 0.85 < errors.mean() / values.std() < 1.3
    assert ((low < truth) & (truth < high)).sum() >= stats.binom.ppf(0.002, 200, 0.95)


def test_a_ranking_is_its_comparisons():
    rng = np.random.default_rng(0)
    reference = Reference(clusters(rng, rng.integers(6, size=300)))
    batches = {(k, "clusters"): clusters(rng, rng.integers(k, size=500 * k)) for k in (3, 6, 2)}
    ranking = reference.rank(batches)
    table = ranking.to_frame()
    assert [k for k, _ in table.index] == [6, 3, 2] and table["points"].tolist() == [3000, 1500, 1000]
    for name, (_, row) in zip(table.index, table.iterrows()):
        alone = reference.compare(batches[name]).estimate
        assert (row["squared"], row["low"], row["high"]) == (alone.squared, *alone.interval())
    a, b = table.index[1:]
    gap, back = ranking.difference(a, b), ranking.difference(b, a)
    assert gap.squared == -back.squared == table["squared"].iloc[1] - table["squared"].iloc[2]
    assert gap.standard_error == pytest.approx(back.standard_error) and gap.interval()[1] < 0
    assert ranking.difference(a, a).interval() == (0, 0)


@pytest.mark.parametrize("kernel", [None, Linear(), Polynomial(2, 0.05, 1), kwnb.Laplace(0.1)], ids=repr)
def test_the_scores_find_new_and_missing_rows(kernel):
    rng = np.random.default_rng(1)
    old, new = rng.integers(6, size=900), rng.permutation(np.append(np.full(25, 6), rng.integers(1, 6, 200)))
    X, Y = (
        pd.DataFrame(clusters(rng, k), [f"{name} {i}" for i in range(len(k))])
        for name, k in (("old", old), ("new", new))
    )
    found = Reference(X, kernel=kernel, n_points=600).compare(Y)
    assert found.by_point.index.equals(Y.index) and len(found.missing) == 600
    assert set(found.by_point["score"].nlargest(20).index) <= set(Y.index[new == 6])
    assert set(found.missing.nlargest(20).index) <= set(X.index[old == 0])


@pytest.mark.parametrize("most", [4096, 5])
def test_every_row_gets_getis_and_ords_score_against_random_rows(monkeypatch, most):
    monkeypatch.setattr("kwnb.comparisons._row_scores.MAX_NEIGHBOURS", most)
    X, Y = np.split(np.random.default_rng(0).normal(size=(14, 2)), [8])
    reference = Reference(X, kernel=RBF(0.1), block_size=2)
    found = reference.compare(Y)
    old, new = (side.shuffled.points()[:most] for side in (found._first.minibatches, found._minibatches))
    assert (len(old), len(new)) == (min(most, 8), min(most, 6))
    for row, score in zip([*X, *Y], [*-found.missing, *found.by_point["score"]], strict=True):
        to_old, to_new = (rbf(0.4)(row[None], Z[(row != Z).any(axis=1)])[0] for Z in (old, new))
        sums = [sum(chosen) for chosen in combinations([*to_old, *to_new], len(to_new))]
        assert score == pytest.approx(stats.zscore(sums)[-1], abs=1e-5)  # the batch's own sum is the last


def test_the_shifted_feature_is_named():
    rng = np.random.default_rng(0)
    X, Y = (pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd")) for n in (800, 300))
    Y = Y.assign(c=Y["c"] + 1)[list("dcba")]
    table = Reference(X).compare(Y).by_feature
    assert table.index[0] == "c"
    assert table["shift"].to_dict() == pytest.approx((Y.mean() - X.mean()).to_dict())


@pytest.mark.parametrize("dimension, noise", [(3, 0), (10, 0.02), (200, 0.1)])
def test_a_model_that_copies_is_marked(dimension, noise):
    rng = np.random.default_rng(0)
    X, honest, Y = (rng.normal(size=(n, dimension)) for n in (3000, 400, 400))
    Y[:100] = X[rng.choice(3000, 100, replace=False)] + rng.normal(0, noise, (100, dimension))
    reference = Reference(X)
    copied = reference.compare(Y).by_point["copied"]
    assert copied[:100].all() and copied[100:].mean() < 0.02
    with pytest.warns(
        kwnb.AccuracyWarning, match=r"2\d% of the rows of batches\['<u>'\] are copies"
    ) as caught:
        ranking = reference.rank({"<u>": Y, "honest": honest})
    assert len(caught) == 1 and ranking.to_frame()["copied"].to_dict() == pytest.approx(
        {"<u>": 0.25, "honest": 0}, abs=0.02
    )
    assert "<u>" not in ranking._repr_html_() and "too low for" in ranking._repr_html_()
    assert any(
        "% copied" in label.get_text() for label in ranking.plot(Figure().subplots()).get_yticklabels()
    )


@pytest.mark.parametrize("dimension", [1, 4, 9])
def test_discrete_rows_are_not_taken_for_copies(dimension):
    X, Y = np.random.default_rng(0).poisson(1, (2, 1500, dimension))
    assert abs(Reference(X).compare(Y[:600]).estimate.squared) < 0.01  # with no warning


def test_a_small_batch_gets_a_pvalue_and_scores_but_no_estimate():
    rng = np.random.default_rng(0)
    reference = Reference(rng.normal(size=(500, 3)))
    for size in (1, 2, 20):
        found = reference.compare(rng.normal(4, 1, (size, 3)))
        assert found.pvalue < 0.05 and np.isfinite([*found.by_point["score"], *found.missing]).all()
        assert len(found.by_feature) == 3 and found.plot(Figure().subplots()).collections
        assert "at least 64 rows" in found._repr_html_() and "squared" not in repr(found)
        with pytest.raises(ValueError, match=f"batch has {size} rows.* at least 64"):
            _ = found.estimate


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_few_distant_rows_are_always_found(size):
    rng = np.random.default_rng(1)
    reference = Reference(rng.normal(size=(500, 3)))
    assert max(reference.compare(rng.normal(4, 1, (size, 3))).pvalue for _ in range(10)) <= 0.05


def refilled(X, size):
    """Chunks that all use one buffer."""
    buffer = np.empty((size, X.shape[1]), X.dtype)
    for start in range(0, len(X), size):
        chunk = X[start : start + size]
        buffer[: len(chunk)] = chunk
        yield buffer[: len(chunk)]


def loader(X, size):
    data = pytest.importorskip("torch.utils.data")
    return data.DataLoader(data.TensorDataset(pytest.importorskip("torch").tensor(X)), size)


@pytest.mark.parametrize(
    "chunks",
    [
        refilled,
        pytest.param(loader, marks=pytest.mark.slow),
        lambda X, size: [X[:0], *np.array_split(X, size)],
        lambda X, size: (pd.DataFrame(chunk) for chunk in np.array_split(X, size)),
    ],
)
def test_chunks_give_the_result_of_the_whole(chunks):
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(9000, 5)).astype(np.float32), rng.normal(0.1, 1, (150, 5)).astype(np.float32)
    whole = Reference(X, n_points=500).compare(Y)
    found = Reference(chunks(X, 70), n_points=500).compare(chunks(Y, 32))
    assert figures(found) == figures(whole)
    assert_frame_equal(found.by_point, whole.by_point)
    assert_series_equal(found.missing, whole.missing)


def test_chunks_are_read_in_bounded_memory():
    rng = np.random.default_rng(0)
    Reference(rng.normal(size=(200, 100)))
    tracemalloc.start()
    reference = Reference((rng.normal(size=(1000, 100)) for _ in range(100)), n_points=300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "300 of 100,000" in reference._repr_html_() and peak < 30e6  # all the chunks take 80 MB


def test_only_the_rows_matter():
    rng = np.random.default_rng(0)
    X, Y = (pd.DataFrame(rng.normal(size=(n, 4)).round(1), columns=list("abcd")) for n in (900, 200))
    first = Reference(X, n_points=400).compare(Y)
    X, Y = (table.sample(frac=1, random_state=0)[list("cadb")] for table in (X, Y))
    with threadpool_limits(1):
        second = pickle.loads(pickle.dumps(Reference(X, n_points=400))).compare(Y)
        Y.iloc[:] = 0.0  # before anything is computed
        assert figures(second) == pytest.approx(figures(first), rel=1e-6)
    assert_frame_equal(second.by_point.sort_index(), first.by_point, rtol=1e-4)
    assert_series_equal(second.missing.sort_index(), first.missing, rtol=1e-4)
    assert Reference(X, n_points=400, random_state=1).kernel != first.estimate.kernel


def test_omitted_rows_keep_their_place():
    X, Y = np.random.default_rng(0).normal(size=(2, 200, 3))
    holed_x, holed_y = (np.insert(Z, [0, 7], np.nan, axis=0) for Z in (X, Y))
    found, clean = Reference(holed_x, nan_policy="omit").compare(holed_y), Reference(X).compare(Y)
    assert figures(Reference(holed_x).compare(holed_y)) == figures(clean)  # these rows are wholly empty
    assert figures(found)[1:] == figures(clean)[1:] and set(range(202)) - set(found.missing.index) == {0, 8}
    assert found.by_point.drop([0, 8]).values.tolist() == clean.by_point.values.tolist()
    assert found.by_point["score"][[0, 8]].isna().all()
    with pytest.raises(ValueError, match="batch.*Reference with nan_policy"):
        Reference(X, kernel=RBF(1)).compare(holed_y)


def test_your_own_kernels():
    rng = np.random.default_rng(0)

    def words(letters, n):
        return ["".join(rng.choice(list(letters), 14)) for _ in range(n)]

    reference = Reference(iter([words("abcd", 50), words("abcd", 40)]), kernel=Spectrum(2), block_size=8)
    found = reference.compare(words("abcd", 20) + words("wxyz", 20))
    assert found.pvalue == 0.001 and found.by_feature is None and found.estimate.squared > 0
    assert (found.by_point["score"].nlargest(15).index >= 20).all()
    X, Y = rng.normal(size=(2, 200, 2))
    assert Reference(X, kernel=Cauchy()).compare(Y + 1).pvalue == 0.001


X = np.random.default_rng(0).normal(size=(100, 2))


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: Reference(X[:63]), "block_size=32 needs at least 64"),
        (lambda: Reference(X, n_points=10), "n_points, for block_size=32"),
        (lambda: Reference(X, n_jobs=0), "n_jobs"),
        (lambda: Reference(iter([])), "X has no rows"),
        (lambda: Reference(iter(X)), "Chunk 0 of X is not a table"),
        (lambda: Reference(iter([(X, np.arange(100))])), "Yield the features alone"),
        (lambda: Reference(iter([[np.ones((70, 8, 8))]])), r"\(70, 8, 8\). For images"),
        (lambda: Reference(X).compare(X[0]), "table of one row"),
        (lambda: Reference([X, X[:, :1]]), "chunk 1 of X"),
        (lambda: Reference(X * np.nan, nan_policy="omit"), "no complete rows"),
        (lambda: Reference(X).compare(X[:, :1]), "the reference"),
        (lambda: Reference(X).compare(X[:0]), "batch"),
        (lambda: Reference(X).compare(X, n_permutations=0), "n_permutations"),
        (lambda: Reference(X).rank([X]), "mapping by name"),
        (lambda: Reference(X).rank({}), "empty"),
        (lambda: Reference(X).rank({"tiny": X[:9]}).difference("tiny", "tiny"), "'tiny' has under 64 rows"),
        (lambda: Reference(X).compare(X, n_permutations=10**12), "at most 1,000,000"),
        (lambda: Reference(X, ordered="yes"), "ordered"),
        (lambda: Reference(X, unit="user"), "unit must name a column"),
        (lambda: Reference(pd.DataFrame(X, columns=["User", "x"]), unit="user"), "'user'.*'User'"),
        (lambda: Reference(pd.DataFrame(X).assign(user=[None] + 99 * ["a"]), unit="user"), "'user' in row 0"),
        (lambda: Reference(X).rank({"GAN": X + 5}).difference("gan", "GAN"), "'gan'.*'GAN'"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
