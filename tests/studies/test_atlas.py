import pickle
import re

import numpy as np
import pandas as pd
import pytest
from comparisons.test_estimates import Cauchy
from oracles import bures_squared, gaussian_squared, rbf
from scipy import stats
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from study_simulations import cohort_of, long_table

import kwnb
from kwnb import RBF, Atlas, Gaussian, Laplace, Linear, Matern, Polynomial
from kwnb.kernels import extreme_entries


def tables(sizes=(60, 200, 90, 400), seed=0):
    rng = np.random.default_rng(seed)
    return [
        pd.DataFrame(rng.normal(k / 5, [1, 2, 3], (n, 3)), columns=list("uvw")) for k, n in enumerate(sizes)
    ]


def quantile_grid(n):
    """A standard normal sample in the plane with almost no sampling noise."""
    return stats.norm.ppf(stats.qmc.Sobol(2, seed=0).random(n))


def test_a_small_change_is_within_a_tenth_of_the_distance():
    X = quantile_grid(1024)
    Y = 1.1 * X[:, ::-1] + [0.2, 0]
    first, second = Atlas(kernel=RBF(0.25)).fit_transform([X, Y])
    assert ((first - second) ** 2).sum() == pytest.approx(gaussian_squared(rbf(0.25), X, Y), rel=0.1)


def test_under_linear_it_is_the_classical_distance_even_far_from_the_origin():
    X = quantile_grid(1024) * [1, 3]
    Y = X @ [[1.04, 0.05], [0, 0.97]] + [0.1, 0]
    first, second = Atlas(kernel=Linear()).fit_transform([X + 1e7, Y + 1e7])
    moments = [moment for Z in (X, Y) for moment in (Z.mean(0), np.cov(Z.T, bias=True))]
    assert ((first - second) ** 2).sum() == pytest.approx(bures_squared(*moments), rel=0.01)


def test_the_noise_is_the_variance_of_the_mean_of_single_points():
    atlas = Atlas(rank=8).fit(samples := tables())
    singles = atlas.transform([row[None] for row in samples[0].to_numpy()])
    np.testing.assert_allclose(singles.mean(axis=0), atlas.vectors_[0], atol=1e-12)
    assert singles.var(axis=0, ddof=1).sum() / 60 == pytest.approx(atlas.noise_[0])
    expected = cdist(atlas.vectors_, atlas.vectors_, "sqeuclidean") - np.add.outer(atlas.noise_, atlas.noise_)
    np.testing.assert_allclose(atlas.squared_distances(samples), expected, atol=1e-12)
    np.testing.assert_allclose(atlas.squared_distances(), expected * (1 - np.eye(4)), atol=1e-12)


def test_batch_size_does_not_move_the_distance():
    rng = np.random.default_rng(0)
    atlas = Atlas().fit([rng.normal(size=(2000, 5))])
    small, large = (
        atlas.squared_distances([rng.normal(0.2, 1, (n, 5)) for _ in range(repeats)])[:, 0]
        for n, repeats in ((100, 800), (2000, 40))
    )
    assert (
        abs(small.mean() - large.mean())
        < 3 * np.hypot(stats.sem(small), stats.sem(large))
        < 0.1 * large.mean()
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "kernel", [None, Laplace(0.5), Matern(2.5, 2), Polynomial(2, 0.5, 1), Linear(), Cauchy()], ids=repr
)
def test_a_pipeline_finds_a_change_of_correlation(kernel):
    rng, y = np.random.default_rng(0), np.arange(30) % 2
    samples = [
        rng.multivariate_normal([0, 0], [[1, 0.7 * k], [0.7 * k, 1]], rng.integers(80, 300)) for k in y
    ]
    model = make_pipeline(Atlas(kernel=kernel, rank=10), LogisticRegression(C=100))
    assert cross_val_score(model, samples, y, cv=3).mean() > 0.9


def test_it_follows_scikit_learns_conventions():
    atlas = clone(Atlas(rank=3, scale="standard")).set_output(transform="pandas")
    with pytest.raises(NotFittedError):
        atlas.transform(tables())
    frame = atlas.fit_transform(tables())
    assert list(frame)[:5] == ["z0", "z1", "z2", "z0 z0", "z0 z1"] and frame.shape == (4, 9)
    pd.testing.assert_frame_equal(frame, atlas.transform(tables()))
    assert Atlas(rank=3).fit(dict(zip("abcd", tables()))).names_ == tuple("abcd")


def test_columns_are_matched_by_name_and_rows_may_be_in_any_order():
    samples = tables()
    atlas, untidy = Atlas(rank=10).fit(samples), [table[list("wuv")][::-1] for table in samples]
    np.testing.assert_allclose(atlas.transform(untidy), atlas.vectors_, atol=1e-10)
    np.testing.assert_allclose(Atlas(rank=10).fit(untidy).vectors_, atlas.vectors_, atol=1e-7)
    with pytest.raises(ValueError, match="only samples\\[0\\] has \\['x'\\]"):
        atlas.transform([samples[0].rename(columns={"u": "x"})])


@pytest.mark.parametrize("scale, scaler", [("standard", StandardScaler), ("robust", RobustScaler)])
def test_scaling_is_over_all_rows(scale, scaler):
    samples = [table * [1e-3, 1, 1e5] for table in tables()]
    scaled = [scaler().fit(pd.concat(samples)).transform(table) for table in samples]
    atlas = Atlas(scale=scale, rank=10).fit(samples)
    assert atlas.kernel_.gamma == pytest.approx(RBF.from_data(*scaled).gamma)
    np.testing.assert_allclose(
        atlas.squared_distances(), Atlas(rank=10).fit(scaled).squared_distances(), atol=1e-7
    )


@pytest.mark.parametrize("sizes", [(2, 3), (30, 40), (900, 2000)])
@pytest.mark.parametrize("kernel", [RBF(0.1), Linear()], ids=repr)
def test_it_keeps_no_ones_rows(kernel, sizes):
    samples = tables(sizes)
    samples[0].iloc[0] += 40  # k-means would give an outlier a centre of its own
    stored = pickle.dumps(Atlas(kernel=kernel).fit(samples))
    for table in samples:
        assert not any(value.tobytes() in stored for value in table["u"].to_numpy()[:200])


def test_discrete_samples_are_told_apart():
    rng = np.random.default_rng(0)
    X, Y = (rng.random(4000) < p for p in (0.3, 0.4))
    expected = gaussian_squared(
        rbf(1), *(np.repeat([[0.0], [1]], np.bincount(Z) // 10, axis=0) for Z in (X, Y))
    )
    assert Atlas(kernel=RBF(1)).fit([X, Y]).squared_distances()[0, 1] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize(
    "samples, options, message",
    [
        (tables()[0], {}, "list of tables"),
        (np.ones((9, 2)), {}, "list of tables"),
        ([], {}, "empty"),
        (tables([5, 1]), {}, "Sample 1 has a single point"),
        ([np.ones(5)] * 2, {"kernel": RBF(1)}, "All rows"),
        ([np.arange(5.0), [0, np.nan]], {}, r"samples\[1\] has a missing"),
        ([np.arange(2.0)] * 5001, {}, "limit is 5,000"),
        (tables(), {"rank": 700}, "rank=666"),
        (tables(), {"scale": "z"}, "scale"),
        (tables(), {"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_input(samples, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        Atlas(**options).fit(samples)


@pytest.mark.parametrize("n, m", [(1, 7), (3, 40), (20, 2)])
def test_cross_distances_are_a_strip_of_the_matrix(n, m):
    rng = np.random.default_rng(0)
    X = [rng.normal(k / 9, 1, (rng.integers(2, 30), 2)) for k in range(n + m)]
    items = [Gaussian.from_samples(Z, kernel=RBF(0.5)) for Z in X]
    table = kwnb.cross_distances({f"c{k}": items[k] for k in range(n)}, items[n:])
    expected = [[gaussian_squared(rbf(0.5), A, B) for B in X[n:]] for A in X[:n]]
    np.testing.assert_allclose(table**2, expected, atol=1e-10)
    assert table.index[0] == "c0" and list(table) == list(range(m)) and table.attrs["error"] == 0
    with pytest.raises(ValueError, match=r"others\[0\].*different kernels"):
        kwnb.cross_distances(items[0], Gaussian(0, 1))


@pytest.mark.parametrize("kernel", [None, Linear()], ids=repr)
def test_drift_where_the_reference_never_varied_is_measured(kernel, tmp_path):
    fitted = [table.assign(z=0.0) for table in tables([2000] * 3)]
    kwnb.save(Atlas(kernel=kernel).fit(fitted), tmp_path / "atlas")
    atlas, batch = kwnb.load(tmp_path / "atlas"), tables([2000], 1)[0]
    clean, drifted = atlas.squared_distances([batch.assign(z=0.0), batch.assign(z=3.0)])[:, 0]
    exact = kwnb.estimate(fitted[0], batch.assign(z=3.0), kernel=atlas.kernel_).squared
    assert abs(clean) < 0.02 * exact and drifted == pytest.approx(exact, rel=0.2)


@pytest.mark.parametrize("scale", ["robust", "standard"])
@pytest.mark.parametrize("constant, change", [(0.0, 0.01), (0.0, 1e-9), (7.0, 0.01)])
def test_under_a_scaling_any_change_in_a_constant_column_counts(constant, change, scale):
    atlas = Atlas(scale=scale).fit([table.assign(z=constant) for table in tables([300] * 3)])
    batch = tables([300], 1)[0].assign(z=constant)
    assert abs(atlas.squared_distances([batch])[0, 0]) < 0.05
    with pytest.warns(kwnb.AccuracyWarning, match="other values in column 'z'"):
        assert atlas.squared_distances([batch.assign(z=constant + change)]).min() > 0.9


# Fitted rows against new ones


@pytest.mark.slow
@pytest.mark.parametrize(
    "sizes, d, kernel, bias",
    [
        ([100] * 8, 384, None, 0.004),
        ([800], 384, None, 0.004),
        ([10] * 4 + [200] * 2, 200, None, 0.02),
        ([10] * 8, 2, None, 0.5),
        ([100] * 4, 200, Linear(), 10),
    ],
)
def test_clean_batches_read_zero(sizes, d, kernel, bias):
    """`bias` is roughly what they read if the rows that chose the axes also make the vectors."""
    rng, found = np.random.default_rng(0), []
    for _ in range(8):
        atlas = Atlas(kernel=kernel).fit([rng.normal(size=(n, d)) for n in sizes])
        found.append(atlas.squared_distances([rng.normal(size=(1000, d))]).mean())
    assert abs(np.mean(found)) < 4 * stats.sem(found) < bias


def test_small_fitted_samples_do_not_stand_out():
    rng = np.random.default_rng(0)
    atlases = [Atlas().fit([rng.normal(size=(n, 384)) for n in [40] * 4 + [400] * 4]) for _ in range(6)]
    found = [atlas.squared_distances()[:4, 4:].mean() for atlas in atlases]
    assert abs(np.mean(found)) < 4 * stats.sem(found) < 0.002


def test_with_rows_held_out_transform_is_continuous_and_new_samples_match_the_fitted(tmp_path):
    rng = np.random.default_rng(0)
    samples, batches = (list(rng.normal(size=(8, 100, 384))) for _ in range(2))
    atlas = Atlas()
    vectors = atlas.fit_transform(samples)
    kwnb.save(atlas, tmp_path / "atlas")
    for found in (atlas, kwnb.load(tmp_path / "atlas")):
        moved = found.transform([X.round(4) for X in samples]) - found.transform(samples)
        assert np.linalg.norm(moved, axis=1).max() < 1e-3 * np.linalg.norm(vectors[0] - vectors[1])
        clean, drifted = (found.squared_distances([X + s for X in batches]).mean(axis=1) for s in (0, 0.2))
        assert abs(clean.mean()) < 0.0004 and drifted.min() > abs(clean).max()
    np.testing.assert_allclose(
        Atlas().fit([X[::-1] for X in samples[::-1]]).vectors_, vectors[::-1], atol=1e-7
    )
    # A model that is trained on the fitted samples sees new ones in the same place.
    gap = ((atlas.transform(batches).mean(axis=0) - vectors.mean(axis=0)) ** 2).sum()
    assert gap < 2 * atlas.noise_.mean() / 8


# Extreme entries


def study(entries=(), columns=10):
    """Sixteen samples of 200 rows, the last eight shifted in column 0. An entry is (row, column, value)."""
    X = np.random.default_rng(0).normal(size=(3200, columns))
    X[1600:, 0] += 0.6
    for row, column, value in entries:
        X[row, column] = value
    return X


def as_table(X):
    return long_table(*np.split(X, 16), ill=np.arange(3200) >= 1600)


FILLS = [[(205, 3, 9.97e36)], [(205, 3, -1e15), (900, 0, -1e15), (2000, 3, 1e15)]]


@pytest.mark.parametrize("entries", [*FILLS, [(205, 3, 1e300)]])
def test_under_a_radial_kernel_a_fill_value_is_one_far_point(entries):
    clean, atlas = (Atlas(rank=10).fit(np.split(X, 2)) for X in (study(), study(entries)))
    assert atlas.vectors_.shape == clean.vectors_.shape
    assert atlas.squared_distances()[0, 1] == pytest.approx(clean.squared_distances()[0, 1], rel=0.1)


@pytest.mark.parametrize("scale", [None, "robust"])
@pytest.mark.parametrize("entries", FILLS)
def test_a_fill_value_does_not_hide_a_difference_between_groups(entries, scale):
    with pytest.warns(kwnb.AccuracyWarning, match=r"e\+\d\d in column 'x3' of sample 'b'"):
        cohort = cohort_of(as_table(study(entries)), False, scale=scale)
    found, clean = cohort.test("ill"), cohort_of(as_table(study()), False, scale=scale).test("ill")
    assert found.pvalue < 0.005 and found.effect == pytest.approx(clean.effect, rel=0.03)


@pytest.mark.parametrize("options", [{"scale": "standard"}, {"kernel": Linear()}], ids=repr)
@pytest.mark.parametrize("value", [9.97e36, -1e15, 1e6, -9999])
def test_a_fill_value_that_decides_the_result_is_named(value, options):
    X = study([(205, 3, value)])
    with pytest.warns(kwnb.AccuracyWarning, match=re.escape(f"{value:.3g} in column 3 of sample 1.")):
        atlas = Atlas(rank=10, **options).fit(np.split(X, 16))
    assert atlas.vectors_.shape == (16, 65)


@pytest.mark.parametrize("n", [5, 30, 3000])
def test_fill_values_are_found_among_heavy_tails_and_counts_and_nothing_else_is(n):
    rng, shape = np.random.default_rng(0), (n, 40)
    clean = np.hstack(
        [
            rng.standard_t(2, shape),
            rng.standard_cauchy(shape),
            rng.lognormal(0, 3, shape),
            rng.poisson(rng.lognormal(-4, 3, shape)),
            rng.random(shape) < 0.01,
            rng.dirichlet([2, 2, 2], shape).sum(axis=2) + (rng.random(shape) < 0.01),
            rng.normal(size=shape) + 1e7 * (np.arange(n) % 2)[:, None],
        ]
    )
    assert not extreme_entries(clean)
    if n > 5:
        rows, X = np.arange(1, n, 20), clean[:, :200].copy()
        X[rows] = 9.97e36
        found = extreme_entries(X)
        assert list(found) == list(range(200)) and all(np.array_equal(r, rows) for r in found.values())


@pytest.mark.filterwarnings("ignore:Extreme value")
@pytest.mark.parametrize("entry, width", [(1e6, 1), (1e9, 1), (0, 1e4), (0, 1e6)])
def test_under_linear_no_axis_is_dropped_for_being_narrow(entry, width):
    X = np.random.default_rng(0).normal(size=(400, 3)) * [1, width, 1]
    other = X.copy()
    other[0, 2] += entry
    first, second, _ = Atlas(kernel=Linear()).fit_transform([X - [1.5, 0, 0], X + [1.5, 0, 0], other])
    assert len(first) == 3 + 6 and ((first - second) ** 2).sum() == pytest.approx(9, rel=0.01)


def test_under_linear_a_column_that_repeats_others_adds_no_axis():
    samples = [table.assign(total=table.sum(axis=1), one=1.0) for table in tables()]
    assert Atlas(kernel=Linear()).fit_transform(samples).shape == (4, 3 + 6)


@pytest.mark.filterwarnings("ignore:Extreme value")
@pytest.mark.parametrize("row", [0, 205, 3199])
def test_under_linear_an_entry_whose_square_overflows_is_refused(row):
    samples = np.split(study([(row, 3, 1e160)]), 16)
    for call in (Atlas(kernel=Linear()).fit, Atlas(kernel=Linear()).fit([study()]).transform):
        with pytest.raises(ValueError, match=r"reach 1e\+160"):
            call(samples)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_under_linear_a_new_sample_whose_vector_overflows_is_refused():
    with pytest.raises(ValueError, match="overflows"):
        Atlas(kernel=Linear()).fit([study()]).squared_distances([study([(5, 3, 1e100)])])


def test_too_high_a_rank_is_refused_without_a_word_of_memory():
    with pytest.raises(ValueError, match=r"^rank=667 is above the limit, rank=666\. [^G]*$"):
        Atlas(rank=667).fit(tables())


# Far samples


@pytest.mark.slow
@pytest.mark.parametrize("kernel", [None, Laplace(0.3), Cauchy()], ids=repr)
@pytest.mark.parametrize("d, rank", [(1, 8), (2, 64), (5, 64), (5, 8), (100, 64)])
def test_a_further_batch_never_reads_nearer(d, rank, kernel):
    rng = np.random.default_rng(0)
    atlas = Atlas(kernel=kernel, rank=rank).fit(list(rng.normal(size=(6, 200, d))))
    X, steps = rng.normal(size=(400, d)), (0, 0.25, 0.5, 1, 1.5, 2, 3, 5, 20, 1e6)
    for change in (lambda s: X + s, lambda s: X * (1 + s), lambda s: X + s * (np.arange(400) < 160)[:, None]):
        found = atlas.squared_distances([change(s) for s in steps]).mean(axis=1)
        assert (found >= 0.95 * np.maximum.accumulate(found) - 0.005).all()
        assert 10 * abs(found[0]) < found[-1] < 2.5


def test_a_further_fitted_sample_never_reads_nearer():
    rng = np.random.default_rng(0)
    found = Atlas().fit([rng.normal(s, 1, (300, 2)) for s in (16, 8, 4, 2, 1, 0)]).squared_distances()[0]
    assert (found >= 0.95 * np.maximum.accumulate(found)).all() and 1.5 < found[-1] < 2.5


@pytest.mark.parametrize("shift", [1.5, 3, 20])
def test_a_far_batch_reads_about_its_exact_distance(shift):
    X, Y = quantile_grid(512).reshape(2, 256, 2)
    found = Atlas(kernel=RBF(0.25)).fit([X]).squared_distances([Y + shift]).item()
    assert found == pytest.approx(gaussian_squared(rbf(0.25), X, Y + shift), abs=0.3)


@pytest.mark.parametrize("d", [1, 3, 30])
@pytest.mark.parametrize("draw", ["standard_normal", "standard_cauchy", "lognormal", "poisson"])
def test_clean_batches_read_the_distance_between_vectors(draw, d):
    draw = getattr(np.random.default_rng(0), draw)
    atlas = Atlas().fit([draw(size=(n, d)) for n in (50, 100, 200, 400)])
    batches = [draw(size=(n, d)) for n in (30, 100, 300, 1000) for _ in range(5)]
    found = atlas.squared_distances(batches)
    gaps = cdist(atlas.transform(batches), atlas.vectors_, "sqeuclidean") - atlas.noise_
    # What is left of a row is that batch's own noise, which is subtracted, and nothing is added.
    assert (found <= gaps).all() and abs(np.median(found)) < 0.03


def test_units_do_not_decide_an_atlas(tmp_path):
    rng = np.random.default_rng(0)
    samples, batches = (
        list(rng.normal(size=(6, 300, 3))),
        [rng.normal([0, 0, s], 1, (300, 3)) for s in (0, 1)],
    )
    found = []
    for units in ([1e4, 1, 1], [1, 1e3, 1e-3]):
        kwnb.save(Atlas().fit([X * units for X in samples]), tmp_path / "atlas")
        found.append(
            kwnb.load(tmp_path / "atlas").squared_distances([X * units for X in batches]).mean(axis=1)
        )
    plain = Atlas().fit(samples).squared_distances(batches).mean(axis=1)
    assert np.allclose(*found, atol=0.01) and np.allclose(found[0], plain, rtol=0.25, atol=0.01)


def test_under_linear_a_far_sample_is_ranked():
    atlas = Atlas(kernel=Linear()).fit(samples := tables())
    assert np.diff(atlas.squared_distances([samples[3] + s for s in (1, 2, 3, 20)]).mean(axis=1)).min() > 0


def test_a_change_in_a_column_that_was_constant_up_to_rounding_is_named(tmp_path):
    rng = np.random.default_rng(0)

    def batch(total=1):
        parts = rng.dirichlet([4, 4, 4], 200)
        return pd.DataFrame(parts, columns=list("uvw")).assign(checksum=total * parts.sum(axis=1))

    kwnb.save(Atlas(scale="standard", rank=16).fit([batch() for _ in range(6)]), tmp_path / "atlas")
    atlas = kwnb.load(tmp_path / "atlas")
    atlas.squared_distances([batch(), batch().astype(np.float32)])
    for method in (atlas.squared_distances, atlas.transform):
        with pytest.warns(kwnb.AccuracyWarning, match="Sample 1 has other values in column 'checksum'"):
            method([batch(), batch(100)])


def test_a_column_that_is_constant_up_to_rounding_has_no_shift():
    X = study(columns=3)
    X[:, 2] = np.random.default_rng(0).dirichlet([2, 2, 2], len(X)).sum(axis=1)
    found = cohort_of(as_table(X), False, scale="standard").test("ill").by_feature
    assert found.loc["x2", ["shift", "spread"]].tolist() == [0, 0]


# Cohorts, and arguments by name


@pytest.mark.parametrize("own, of_cohort", [(None, None), (None, "standard"), ("robust", "standard")])
def test_a_cohort_is_read_in_the_units_of_its_table(own, of_cohort, tmp_path):
    X = 5 + 3 * study(columns=3)
    cohort, raw = (
        cohort_of(as_table(X), False, scale=of_cohort),
        [pd.DataFrame(Z).add_prefix("x") for Z in np.split(X, 16)],
    )
    kwnb.save(Atlas(scale=own, rank=8).fit(cohort), tmp_path / "atlas")
    atlas, expected = kwnb.load(tmp_path / "atlas"), Atlas(scale=own or of_cohort, rank=8).fit(raw)
    assert atlas.names_ == cohort.names
    for vectors in (atlas.vectors_, atlas.transform(cohort), atlas.transform(raw)):
        np.testing.assert_allclose(vectors, expected.vectors_, atol=1e-7)
    # Its own scaling would hide this cohort's change.
    found = atlas.squared_distances(cohort_of(as_table(1.2 * X), False, scale="standard"))
    np.testing.assert_allclose(found, expected.squared_distances([1.2 * table for table in raw]), atol=1e-7)


@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_cohort_is_transformed_to_the_chosen_output(output):
    atlas, cohort = Atlas(rank=3).set_output(transform=output), cohort_of(as_table(study(columns=3)), False)
    fitted, again = atlas.fit_transform(cohort, y=None), atlas.transform(cohort)
    assert isinstance(again, pd.DataFrame) == isinstance(fitted, pd.DataFrame) == (output == "pandas")
    np.testing.assert_allclose(fitted, again, atol=1e-12)
