import pickle
import tracemalloc
from datetime import date
from decimal import Decimal
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from comparisons.test_estimates import Cauchy
from matplotlib.figure import Figure
from scipy import stats
from study_simulations import cohort_of

import kwnb
from kwnb import RBF, Cohort, Laplace, Linear
from kwnb.studies._designs import design_of
from kwnb.studies._shape import shape_statistics, shape_tests, vector_log_tails
from kwnb.studies._statistics import WeightedRegression, least_pvalue, permuted_t_tests

UNEQUAL = np.repeat([30, 300], [5, 11])


def study(rng, sizes, dimension=3, donors=0.0, **covariates):
    """A table of like samples, with two populations and these values of each covariate."""
    index = np.repeat(np.arange(len(sizes)), sizes)
    X = rng.normal(size=(len(index), dimension)) + donors * rng.normal(size=(len(sizes), dimension))[index]
    table = pd.DataFrame(X, columns=list("uvwxyz")[:dimension])
    described = {name: pd.Series(values).array[index] for name, values in covariates.items()}
    return table.assign(file=index, gate=np.where(rng.random(len(index)) < 0.3, "B", "T"), **described)


@pytest.fixture(scope="module")
def stimulated():
    cells = kwnb.datasets.stimulated_cells()
    return Cohort(cells, sample="file", label="cell type", covariates=["donor", "condition"])


def test_the_simulated_study_is_answered_without_compressing(stimulated, monkeypatch):
    monkeypatch.setattr("kwnb.studies._cohort_distances.summarise", None)
    table = stimulated.test("condition", within="donor").by_population
    assert table.query("adjusted < 0.05").index.tolist() == ["B cells"]
    assert table.query("share_adjusted < 0.05 and share_change > 0").index.tolist() == ["NK cells"]
    cells = stimulated.test("condition", within="donor", population="B cells")
    assert (cells.pvalue, cells.effect) == tuple(table.loc["B cells", ["pvalue", "effect"]])
    assert cells.by_feature.index[0] == "pS6" and cells.by_feature["share"].sum() == pytest.approx(1)
    assert cells.by_feature["shift"]["pS6"] == pytest.approx(1.5, abs=0.1)
    assert cells.pvalue <= cells.least_pvalue == 2 / 256 and len(cells.null) == 255
    stimulated.plot(Figure().subplots(), color="condition")
    assert "stimulated" in stimulated._repr_html_()


def model_of(sheet, by, n_permutations=999, seed=0, **options):
    design = design_of(pd.DataFrame(sheet), by, **options)
    model, orders = design.full_models[0], design.permutations(n_permutations, seed)
    return model, orders, least_pvalue(model, orders)


@pytest.mark.parametrize("levels", [2, 4, 14])
def test_the_statistics_are_the_textbook_formulas(levels):
    rng, n = np.random.default_rng(0), 45
    sheet = pd.DataFrame({"by": [f"g{k % levels:02}" for k in range(n)], "age": rng.normal(size=n)})
    sheet["site"], V, noise = np.arange(n) // 23, rng.normal(size=(n, 6)), rng.uniform(0.01, 0.3, n)
    age, size = sheet[["age"]].to_numpy(), (n - 2 - (levels - 1)) // 4  # a cubic spline, by truncated powers
    knots = np.quantile(age, np.linspace(0, 1, size - 1)[1:-1])
    Z = np.column_stack([pd.get_dummies(sheet["site"]), age ** [1, 2, 3], (age - knots).clip(0) ** 3]).astype(
        float
    )
    R = np.eye(n) - Z @ np.linalg.pinv(Z)
    X = R @ pd.get_dummies(sheet["by"], drop_first=True).to_numpy(float)
    roots = 1 / np.sqrt(((R @ V) ** 2).sum() / (n - Z.shape[1]) - noise.mean() + noise)[:, None]
    model, orders, _ = model_of(sheet, "by", 5, within="site", adjust="age")
    regression = WeightedRegression(model, V, noise, np.sum)
    fit, scores = regression.fit(orders), shape_statistics(regression, orders)
    left = roots * V - roots * Z @ np.linalg.lstsq(roots * Z, roots * V, rcond=None)[0]
    spectrum = np.linalg.svd(left, compute_uv=False) ** 2
    dimension = 1 / ((spectrum**2).sum() / spectrum.sum() ** 2 - 1 / (n - Z.shape[1]))
    for k, order in enumerate(orders):
        whole = roots * np.hstack([X[order], Z])
        inverse = np.linalg.pinv(whole)
        free, errors = 1 - np.diag(whole @ inverse), roots * V - whole @ inverse @ (roots * V)
        b, a = (inverse @ (roots * V))[: levels - 1], inverse[: levels - 1] ** 2 / free
        np.testing.assert_allclose([fit.coefficient[k], fit.variance[k]], [b, a @ errors**2], atol=1e-9)
        terms = a * (errors**2).sum(axis=1)
        F, df = (b**2).sum(axis=1) / terms.sum(axis=1), terms.sum(axis=1) ** 2 / (terms**2 / free).sum(axis=1)
        exact = stats.f.sf(F, dimension, dimension * df.clip(1))
        np.testing.assert_allclose(
            stats.norm.sf(scores[k]), exact, atol=0.005
        )  # the error of Paulson's approximation
    assert (sheet["site"].to_numpy()[orders] == sheet["site"].to_numpy()).all()


@pytest.mark.parametrize("levels", [2, 4])
def test_the_effect_is_that_of_the_atlas_vectors(levels):
    table = study(np.random.default_rng(0), [80] * 12, donors=0.3, by=[f"g{k % levels}" for k in range(12)])
    samples = [rows[list("uvw")] for _, rows in table.groupby("file")]
    atlas, n = kwnb.Atlas(kernel=Linear()).fit(samples), 12
    V, X = atlas.transform(samples), np.eye(levels)[np.arange(n) % levels] - 1 / levels
    G, c = V @ V.T - np.diag(atlas.noise_), X[:, 1] / 3
    expected = c @ G @ c if levels == 2 else np.vdot(X @ np.linalg.pinv(X), G) / n
    assert cohort_of(table, False, kernel=Linear()).test("by").effect == pytest.approx(expected)


@pytest.mark.parametrize("size, total, least", [(3, 20, 0.1), (2, 15, 1 / 15)])
def test_few_permutations_are_all_used(size, total, least):
    y = np.random.default_rng(0).normal(size=(6, 1))
    model, orders, found = model_of({"by": np.arange(6) < size}, "by")
    assert sorted(tuple(np.flatnonzero(order < size)) for order in orders) == list(
        combinations(range(6), size)
    )
    assert len(orders) == total and found == pytest.approx(least) and (orders[0] < size)[:size].all()
    pvalue = permuted_t_tests(
        model, y + 100 * (np.arange(6) < size)[:, None], np.ones(1), np.full(6, 100), orders
    ).pvalue
    assert pvalue == pytest.approx(least)


@pytest.mark.slow
def test_listing_many_permutations_takes_little_memory():
    tracemalloc.start()
    orders = model_of({"by": np.arange(22) < 11}, "by", 10**6)[1]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(np.unique((orders < 11) @ 2 ** np.arange(22))) == len(orders) == 705_432 and peak < 4e8


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The conclusion rests on")  # it has false alarms of its own, in under 1%
def test_false_alarms_between_small_and_large_samples():
    # With no differences between donors, sample size is all that sets the groups apart: the hardest case.
    rng = np.random.default_rng(0)
    tables = (study(rng, UNEQUAL, small=UNEQUAL < 100) for _ in range(200))
    results = [cohort_of(table, kernel=RBF(0.15)).test("small", n_permutations=199) for table in tables]
    assert np.mean([result.pvalue <= 0.05 for result in results]) <= 0.09
    flagged = [(result.by_population[["adjusted", "share_adjusted"]] <= 0.05).any() for result in results]
    assert np.mean(flagged, axis=0).max() <= 0.09


@pytest.mark.slow
@pytest.mark.parametrize("paired", [False, True])
@pytest.mark.parametrize("share, scatter", [(0.01, 0), (0.1, 0), (0.01, 0.5), (0.3, 0.3)])
def test_false_alarms_for_a_share(share, scatter, paired):
    rng, sizes = np.random.default_rng(0), np.tile([30, 300], 8) if paired else UNEQUAL
    sheet = {"small": sizes < 100, "donor": np.arange(16) // 2}
    model, orders, _ = model_of(sheet, "small", 255, within=["donor"] * paired)
    draws, pvalues = rng.binomial(sizes, (share * rng.lognormal(0, scatter, (400, 16))).clip(max=1)), []
    for counts in draws:
        pooled = counts.sum() / sizes.sum()
        scale = np.sqrt([pooled * (1 - pooled)])
        pvalues.append(permuted_t_tests(model, (counts / sizes)[:, None], scale, sizes, orders).pvalue)
    assert np.mean(np.array(pvalues) <= 0.05) <= 0.09


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The conclusion rests on")
def test_a_confounder_is_adjusted_for():
    rng, ill, alarms = np.random.default_rng(0), np.arange(20) < 8, []
    for _ in range(150):
        table = study(rng, rng.integers(30, 120, 20), donors=0.1, ill=ill, age=rng.normal(50 + 12 * ill, 8))
        cohort = cohort_of(table.assign(u=table["u"] + 0.04 * table["age"]), False, kernel=RBF(0.15))
        alarms.append(
            [cohort.test("ill", adjust=key, n_permutations=199).pvalue <= 0.05 for key in ("age", None)]
        )
    adjusted, naive = np.mean(alarms, axis=0)
    assert adjusted <= 0.09 and naive > 0.4


@pytest.mark.slow
def test_a_change_of_correlation_alone_is_found():
    rng, found = np.random.default_rng(0), []
    for _ in range(20):
        table = study(rng, rng.integers(100, 400, 12), donors=0.05, ill=np.arange(12) < 5)
        table["v"] = np.where(table["ill"], 0.6 * table["u"] + 0.8 * table["v"], table["v"])
        found.append(cohort_of(table, False).test("ill").pvalue <= 0.05)
    assert np.mean(found) >= 0.8


@pytest.mark.parametrize("kernel", [None, Laplace(0.3), Linear(), Cauchy()], ids=repr)
def test_features_have_their_sign_and_the_tables_units(kernel):
    dose = pd.Categorical(["none", "high"] * 4, ["unused", "none", "high"])
    table = study(np.random.default_rng(0), [500, 300] * 4, 4, dose=dose)
    table.loc[table["dose"] == "high", "v"] -= 1
    table.loc[table["dose"] == "high", "x"] *= 1.8
    result = cohort_of(table.assign(v=100 * table["v"]), False, kernel=kernel, scale="standard").test("dose")
    features = result.by_feature
    assert (
        result.reference == "none"
        and set(features.index[:2]) == {"v", "x"}
        and features["share"].iloc[2] < 0.1
    )
    assert [features["shift"]["v"], features["spread"]["x"]] == pytest.approx([-100, 0.8], rel=0.12)


def test_a_number_is_tested_per_unit_and_more_levels_name_the_furthest():
    days = pd.to_datetime("2020-01-01") + pd.to_timedelta(np.arange(9), "D")
    table = study(np.random.default_rng(0), [2000] * 9, dose=np.arange(9), site=list("abc") * 3, day=days)
    table["u"] += 0.05 * table["dose"]
    table["w"] += table["site"].map({"a": 0, "b": 0.3, "c": -0.6})
    cohort, by_day = (cohort_of(table.drop(columns=key), False, kernel=Linear()) for key in ("day", "dose"))
    trend, sites = cohort.test("dose", within="site"), cohort.test("site", adjust=["dose"])
    assert trend.reference is None and trend.effect == pytest.approx(0.05**2, rel=0.25)
    assert trend.by_feature["shift"]["u"] == pytest.approx(0.05, rel=0.15)
    assert by_day.test("day", within="site").effect == pytest.approx(trend.effect)
    assert sites.by_feature["level"].iloc[0] == "c" and sites.by_feature["shift"]["w"] == pytest.approx(
        -0.6, abs=0.05
    )


def test_samples_that_lack_a_population_are_left_out_and_counted():
    table = study(np.random.default_rng(0), [100] * 10, ill=[False, True] * 5, donor=np.arange(10) // 2)
    table.loc[table["file"] < 3, "gate"] = "T"
    table.loc[table["ill"] & (table.index % 10 == 0), "gate"] = "blasts"
    table.loc[table["gate"] == "B", ["u", "v", "w"]] = 1.0
    cohort = cohort_of(table)
    rows = cohort.test("ill", within="donor").by_population
    assert rows["left_out"].to_dict() == {"B": 3, "T": 0, "blasts": 5} and rows["pvalue"]["B"] == 1
    assert np.isnan(rows["pvalue"]["blasts"]) and rows["share_pvalue"]["blasts"] < 2 / 32
    with pytest.raises(ValueError, match="5 of the samples have two points of population 'blasts'"):
        cohort.test("ill", population="blasts")


def test_the_order_of_rows_and_columns_does_not_matter():
    table = study(np.random.default_rng(0), UNEQUAL, small=UNEQUAL < 100)
    tidy = cohort_of(table).test("small")
    untidy = Cohort(table.iloc[::-1, ::-1], sample="file", label="gate", covariates="small").test("small")
    pd.testing.assert_frame_equal(tidy.by_population, untidy.by_population, atol=1e-8)
    pd.testing.assert_frame_equal(tidy.by_feature, untidy.by_feature, atol=1e-8)


DESIGNS = {"donor": list("aabbccdd"), "ill": [False] * 4 + [True] * 4, "id": list("abcdefgh"), "site": "one"}


@pytest.mark.parametrize(
    "by, options, message",
    [
        ("id", {}, "only one sample in group 'a'"),
        ("site", {}, "'one' for every sample"),
        ("ill", {"within": "donor"}, "fixed by within='donor'"),
        ("ill", {"adjust": "donor"}, "fixed by adjust='donor'"),
        ("ill", {"adjust": "ill"}, "fixed by adjust='ill'"),
        ("Ill", {}, "Did you mean 'ill'"),
        ("ill", {"within": "u"}, r"within: 'u' .*covariates=\["),
        ("ill", {"population": "b"}, "Did you mean 'B'"),
        ("ill", {"n_permutations": 0}, "n_permutations"),
        ("ill", {"n_permutations": 10**9}, "n_permutations must be at most"),
        (["ill"], {}, "by must name a covariate"),
    ],
)
def test_a_design_that_cannot_be_tested_says_why(by, options, message):
    table = study(np.random.default_rng(0), [20] * 8, **DESIGNS | {"site": ["one"] * 8})
    with pytest.raises((ValueError, TypeError), match=message):
        cohort_of(table).test(by, **options)


def test_covariates_describe_whole_samples():
    table = study(np.random.default_rng(0), [20, 3, 30], age=[30.0, 40, 50], sex=list("fmf"))
    with pytest.warns(UserWarning, match="Left out 1 sample.* of under 5 points: 1"):
        samples = cohort_of(table, False, min_points=5).samples
    assert samples.to_dict("list") == {"points": [20, 30], "age": [30, 50], "sex": ["f", "f"]}
    with pytest.raises(ValueError, match="'age' varies within sample 1: it holds 40.0, 41.0"):
        cohort_of(table.assign(age=table["age"] + (table.index == 21)), False)
    with pytest.raises(ValueError, match="'sex' is missing for sample 1"):
        cohort_of(table.assign(sex=table["sex"].replace("m", " ")), False).test("sex")
    with pytest.raises(ValueError, match="leaves no sample"):
        cohort_of(table, False, min_points=31)


def test_two_thousand_samples_work_and_too_many_are_refused():
    rng = np.random.default_rng(0)
    table = study(rng, [4] * 2000, 1, ill=np.arange(2000) % 2 == 0)
    assert (
        cohort_of(table.assign(u=table["u"] + 0.3 * table["ill"]), False)
        .test("ill", n_permutations=99)
        .pvalue
        <= 0.01
    )
    crowd = cohort_of(study(rng, [2] * 5001, 1, ill=np.arange(5001) % 2 == 0), False)
    for ask in (crowd.plot, lambda: crowd.test("ill")):
        with pytest.raises(ValueError, match="5,001 samples, and the limit is 5,000"):
            ask()


def test_drift_between_two_tables_is_traced_to_its_features():
    rng = np.random.default_rng(0)
    X, Y = (pd.DataFrame(rng.normal(size=(n, 4)), columns=list("abcd")) for n in (600, 900))
    Y = Y.assign(b=Y["b"] - 0.7, d=1.7 * Y["d"])[list("dcba")]
    result = kwnb.two_sample_test(X, Y, n_permutations=9)
    table = pickle.loads(pickle.dumps(result)).by_feature
    assert set(table.index[:2]) == {"b", "d"}
    pd.testing.assert_series_equal(table["shift"].sort_index(), Y.mean() - X.mean(), check_names=False)
    pd.testing.assert_series_equal(table["spread"].sort_index(), Y.std() - X.std(), check_names=False)
    assert (
        kwnb.two_sample_test(X.to_numpy(), X.to_numpy() + [0, 0, 1, 0], n_permutations=9).by_feature.index[0]
        == 2
    )


def test_the_pictures_show_what_the_numbers_say():
    names = ["_$a$", "b"]
    table = study(np.random.default_rng(0), [150] * 10, group=names * 5, age=np.arange(10.0))
    cohort = cohort_of(table.assign(v=table["v"] + 2 * (table["group"] == "b")))
    ax = cohort.plot(Figure().subplots(), color="group")
    first, second = (dots.get_offsets()[:, 0] for dots in ax.collections)
    assert first.max() < second.min() or second.max() < first.min()
    assert [label.get_text().strip("\u200b") for label in ax.get_legend().get_texts()] == [r"_\$a\$", "b"]
    effects = cohort.test("group").plot(Figure().subplots())
    assert [label.get_text() for label in effects.get_xticklabels()[:3]] == ["abundance", "shape", "v"]
    marked = sorted(xy for marks in effects.collections[:-1] for xy in marks.get_offsets().tolist())
    assert marked == [[1, 0], [1, 1], [2, 0], [2, 1]]
    assert "higher" in [label.get_text() for label in effects.get_legend().get_texts()]
    matrix = cohort.pairwise()
    heat = matrix.plot(Figure().subplots())
    assert heat.images[0].get_clim()[0] > 0.9 * min(matrix.condensed.min(), matrix.noise_level)
    assert len(heat.get_legend().get_texts()) == 6
    plan = kwnb.transport(cohort[3], cohort[4]).plot(Figure().subplots())
    assert plan.get_ylabel() == "components of 3"
    for picture in (ax, effects, heat, cohort.plot(Figure().subplots(), color="age")):
        picture.figure.draw_without_rendering()


def test_a_pickled_matrix_leaves_the_points_behind():
    cohort = cohort_of(study(np.random.default_rng(0), [3000] * 3, site=list("aab")), False, kernel=Linear())
    stored = pickle.dumps(cohort.pairwise())
    assert len(stored) < 5000 and pickle.loads(stored).noise_level == cohort.pairwise().noise_level


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [5, 300])
@pytest.mark.parametrize("adjust", [["donor"], ["site"], ["site", "sex", "age"]], ids="+".join)
def test_false_alarms_with_many_columns_adjusted_for(adjust, dimension):
    rng, alarms = np.random.default_rng(0), []
    for seed in range(300):
        table = pd.DataFrame(
            {"ill": [False, True] * 8, "donor": list("aabbccddeeffgghh"), "age": rng.normal(size=16)}
        )
        table["site"], table["sex"] = rng.permutation(list("wxyz" * 4)), rng.permutation(list("fm" * 8))
        vectors = (
            rng.normal(size=(16, dimension))
            + rng.normal(size=(4, dimension))[pd.factorize(table[adjust[0]])[0] % 4]
        )
        model, orders, _ = model_of(table, "ill", 99, seed, adjust=adjust)
        alarms.append(
            shape_tests(model, [vector_log_tails(model, vectors, np.full(16, 1e-3), orders)], vectors).pvalue
            <= 0.05
        )
    assert 0.01 < np.mean(alarms) <= 0.09


def test_levels_that_never_meet_are_refused():
    table = study(np.random.default_rng(0), [20] * 12, group=list("aaaabbbbcccc"), batch=list("111122222222"))
    for options in ({"adjust": "batch"}, {"within": "batch"}):
        with pytest.raises(ValueError, match="partly fixed by 'batch'"):
            cohort_of(table, False).test("group", **options)


def test_a_group_of_two_small_samples_is_not_permuted():
    table = study(np.random.default_rng(0), [30] * 2 + [120] * 6, ill=np.arange(8) < 2)
    assert "True are few, and far noisier" in cohort_of(table, False).test("ill").summary()


@pytest.mark.parametrize(
    "convert", [Decimal, lambda k: date(2020, 1, 1 + k), lambda k: pd.Period("2020-01-01") + k]
)
def test_decimals_and_days_are_numbers(convert):
    table = study(np.random.default_rng(0), [30] * 6, plain=range(6), other=[convert(k) for k in range(6)])
    assert cohort_of(table, False).test("other").effect == pytest.approx(
        cohort_of(table, False).test("plain").effect
    )


class OnCounts(kwnb.Kernel):
    """Defined for non-negative points only."""

    def __call__(self, X, Y=None):
        return np.sqrt(X) @ np.sqrt(X if Y is None else Y).T

    def diag(self, X):
        return X.sum(axis=1)


@pytest.mark.parametrize("jump", [3, 10, 1000])
@pytest.mark.parametrize("spread", [0, 1])
def test_a_feature_in_which_some_points_jump_is_found(jump, spread):
    X, Y = np.random.default_rng(0).normal(size=(2, 1000, 4)) * [1, 1, 1, spread]
    Y[:200, 3] += jump
    assert kwnb.two_sample_test(X, Y, kernel=RBF(0.12), n_permutations=1).by_feature["share"][3] > 0.6


def test_features_under_a_kernel_on_counts():
    rng = np.random.default_rng(0)
    X, Y = rng.poisson([0.1, 1, 3], (900, 3)), rng.poisson([0.1, 2, 3], (700, 3))
    assert kwnb.two_sample_test(X, Y, kernel=OnCounts(), n_permutations=1).by_feature.index[0] == 1


def test_the_picture_has_every_population_whatever_the_features_are_called():
    table = study(np.random.default_rng(0), [60] * 12, 2, ill=[False, True] * 6)
    table.loc[table["ill"] & (table["u"] > 0), "gate"] = "blasts"
    cohort = Cohort(
        table.rename(columns={"u": True, "v": False}), sample="file", label="gate", covariates="ill"
    )
    result = cohort.test("ill")
    labels = [label.get_text() for label in result.plot(Figure().subplots()).get_yticklabels()]
    assert sorted(labels) == ["B", "T", "blasts"] and "have 'blasts' to compare its state" in result.summary()


@pytest.mark.parametrize("sizes", [(200, 3000), (3000, 200)])
def test_the_effect_weighs_samples_equally_whichever_group_has_more_cells(sizes):
    table = study(np.random.default_rng(0), np.repeat(sizes, 4), wide=np.arange(8) >= 4)
    table.loc[table["wide"], ["u", "v", "w"]] *= 1.6
    effect = cohort_of(table, False, kernel=RBF(0.12)).test("wide").effect
    atlas = kwnb.Atlas(kernel=RBF(0.12)).fit([rows[["u", "v", "w"]] for _, rows in table.groupby("file")])
    assert effect == pytest.approx(0.13, abs=0.02)
    assert effect == pytest.approx(atlas.squared_distances()[:4, 4:].mean(), rel=0.05)
