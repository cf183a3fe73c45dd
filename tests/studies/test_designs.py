"""The table of findings, the designs, the checks on them, and the cells that differ."""

import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from scipy import stats
from sklearn.metrics import roc_auc_score
from study_simulations import FEATURES, FEW, ILL, NULLS, cohort_of, planted, pseudobulk, simulate

import kwnb
from kwnb import AccuracyWarning, Cohort
from kwnb.studies._designs import design_of
from kwnb.studies._shape import shape_tests


def finding(result, kind, feature=None, population="B", level=...):
    table = result.to_frame()
    (row,) = (
        row
        for row in table.astype(object).where(table.notna(), None).itertuples()
        if (row.kind, row.feature, row.population) == (kind, feature, population)
        and level in (..., row.level)
    )
    return row


def shifted(table, amount, gate="B"):
    return table.assign(u=table["u"] + amount * (table["gate"] == gate))


def test_the_table_has_every_test_once_and_agrees_with_the_rest():
    table = simulate(np.random.default_rng(0), {"ill": np.repeat(["ko", "het", "wt"], [5, 4, 6])})
    result = cohort_of(shifted(table, 1.5 * (table["ill"] == "ko"))).test("ill", reference="wt")
    rows = result.to_frame()
    assert list(rows) == [
        "population",
        "kind",
        "feature",
        "level",
        "estimate",
        "low",
        "high",
        "pvalue",
        "adjusted",
        "qvalue",
        "log2_fold",
    ]
    assert len(rows.drop_duplicates(["population", "kind", "feature", "level"])) == len(rows) == 3 * 14 * 2
    assert rows.iloc[0, :4].tolist() == ["B", "mean", "u", "ko"] and result.reference == "wt"
    assert rows["adjusted"].is_monotonic_increasing and (rows["adjusted"] >= rows["pvalue"]).all()
    assert (rows["low"] <= rows["estimate"]).all() and (rows["estimate"] <= rows["high"]).all()
    assert result.pvalue == rows["adjusted"][0] == result.by_population["adjusted"]["B"]
    assert result.statistic > result.null.max() and (rows["qvalue"] <= rows["adjusted"]).all()
    assert set(rows.query("adjusted <= 0.05")["level"]) == {"ko"}


@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize("within", [None, "donor"])
def test_with_equal_sizes_an_interval_is_about_that_of_a_t_test(within, scale):
    table = simulate(np.random.default_rng(0), {"ill": ILL, "donor": np.arange(16) % 8}, [200] * 16, 0.5)
    table["u"] = 1e6 + 30 * table["u"]
    result = cohort_of(table, False, scale=scale, kernel=kwnb.RBF(0.01)).test("ill", within=within)
    means = table.groupby("file")["u"].mean().to_numpy()
    expected = (stats.ttest_rel if within else stats.ttest_ind)(means[:8], means[8:]).confidence_interval()
    row = finding(result, "mean", "u", None)
    assert row.estimate == pytest.approx(np.mean(expected))
    # The standard error is the same, and the degrees of freedom may be somewhat fewer.
    assert 1 - 1e-6 < (row.high - row.low) / np.ptp(expected) < 1.15


def test_intervals_for_shape_cover_a_true_difference():
    rng, design = np.random.default_rng(0), design_of(pd.DataFrame({"ill": FEW}), "ill")
    (model,) = design.full_models
    draws = (rng.normal(size=(16, 10)) * np.linspace(0.2, 1, 10) + 0.6 * FEW[:, None] for _ in range(400))
    found = np.array([shape_tests(model, [np.zeros((1, 1))], V)[:3] for V in draws]).squeeze()
    assert found[:, 0].mean() == pytest.approx(3.6, abs=3 * stats.sem(found[:, 0]))
    assert np.mean((found[:, 1] <= 3.6) & (found[:, 2] >= 3.6)) > 0.92


@pytest.mark.parametrize(
    "change, size, kind",
    [("spread", 1.6, "spread"), ("correlation", 0.95, "shape"), ("subset", 0.15, "spread")],
)
def test_changes_that_means_miss_are_found(change, size, kind):
    rng = np.random.default_rng(0)
    table = planted(rng, simulate(rng, {"ill": ILL}, [600] * 16, 0.15), change, size)
    table[FEATURES] += rng.normal(0, 0.4 * (change == "subset"), (16, 6))[table["file"]]
    row = cohort_of(table).test("ill").to_frame().iloc[0]
    assert (row["population"], row["kind"]) == ("B", kind) and row["adjusted"] <= 0.05
    assert change == "subset" or pseudobulk(table, "ill")["B"] > 0.05


def test_a_small_group_that_varies_more_is_not_permuted_and_a_large_one_is():
    rng = np.random.default_rng(0)
    small, large = (
        cohort_of(simulate(rng, {"ill": FEW}, between=np.where(noisy, 0.6, 0.2))).test("ill")
        for noisy in (FEW, ~FEW)
    )
    assert "'ill' = True are few, and far noisier" in small.summary() and "noisier" not in large.summary()


def too_many_alarms(raises_alarm):
    """Decide between a rate of 5% and one of 15%, by Wald's sequential probability ratio test.

    It says yes with a chance of 0.0007 at 5%, and of 0.98 at 15%. At 5% it takes 78 trials on average.
    """
    ratio = 1.0
    while 1 / 50 < ratio < 1000:
        ratio *= 0.15 / 0.05 if raises_alarm() else 0.85 / 0.95
    return ratio >= 1000


def test_the_check_of_false_alarms_tells_15_percent_from_5():
    rng = np.random.default_rng(0)
    assert sum(too_many_alarms(lambda: rng.random() < 0.05) for _ in range(1000)) <= 5
    assert sum(too_many_alarms(lambda: rng.random() < 0.15) for _ in range(1000)) >= 960


def raises_alarm(table, design):
    return cohort_of(table, False).test("ill", n_permutations=99, **design).pvalue <= 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The conclusion rests on")
@pytest.mark.parametrize("name", [list(NULLS)[k] for k in (6, 7, 8, 10, 12, 15)])
def test_false_alarms(name):
    rng = np.random.default_rng(0)
    assert not too_many_alarms(lambda: raises_alarm(*NULLS[name](rng)))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The conclusion rests on")
def test_false_alarms_are_seen_when_a_donors_samples_are_taken_as_independent():
    rng, draw = np.random.default_rng(0), NULLS["1 to 4 samples from each of 12 donors, with `unit`"]
    assert too_many_alarms(lambda: raises_alarm(draw(rng)[0], {"unit": "file"}))


def test_a_change_in_abundance_alone_is_seen_and_named():
    table = simulate(np.random.default_rng(0), {"ill": ILL}, [600] * 16, 0.1)
    table = table[~(table["ill"] & (table["gate"] == "B") & (table.index % 3 > 0))]
    result = cohort_of(table).test("ill")
    assert result.pvalue <= 0.05 and "The proportion of B is" in result.summary()
    assert "mean of" not in result.summary() and result.by_population["adjusted"].min() > 0.05
    proportions = (table["gate"] == "B").groupby(table["file"]).mean()
    expected = proportions[:8].mean() - proportions[8:].mean()
    assert result.by_population["share_change"]["B"] == pytest.approx(expected)
    assert finding(result, "abundance").estimate == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("seed", range(6))
def test_the_summary_names_only_what_is_significant(seed):
    table = simulate(np.random.default_rng(seed), {"ill": ILL})
    result = cohort_of(shifted(table, 0.15 * seed * table["ill"])).test("ill")
    significant = result.to_frame().query("adjusted <= 0.05")
    assert result.summary().startswith(
        "There is a difference" if len(significant) else "No difference was found"
    )
    assert set(result.summary().split()) & {"B", "NK", "T", *FEATURES} == set(
        significant[["population", "feature"]].stack().dropna()
    )


def test_six_pairs_can_show_one_population_among_many():
    table = simulate(np.random.default_rng(0), {"ill": [False, True] * 6, "donor": np.arange(12) // 2})
    table["gate"] += (table.index % 3).astype(str)
    result = cohort_of(shifted(table, 3 * table["ill"], "B0")).test("ill", within="donor")
    assert result.by_population["adjusted"].idxmin() == "B0" and result.pvalue <= 2 / 64


def test_a_paired_shift_among_distant_donors_is_found_by_its_shape_too():
    table = simulate(np.random.default_rng(0), {"ill": ILL, "donor": np.arange(16) % 8}, between=0.05)
    table[FEATURES] += (table["donor"] + 0.5 * table["ill"]).to_numpy()[:, None]
    result = cohort_of(table, False).test("ill", within="donor")
    assert result.pvalue <= finding(result, "shape", population=None).pvalue == 2 / 256


def test_samples_of_one_unit_count_as_one():
    donor = np.repeat(np.arange(10), [1, 3, 2, 2, 4, 1, 2, 3, 2, 1])
    table = simulate(np.random.default_rng(0), {"donor": donor, "ill": donor < 5}, [150] * len(donor))
    cohort = cohort_of(shifted(table, 2 * table["ill"]))
    with pytest.raises(ValueError, match="unit='donor'"):
        cohort.test("ill")
    result = cohort.test("ill", unit="donor")
    assert result.pvalue <= result.least_pvalue == 2 / 252
    assert finding(result, "mean", "u").estimate == pytest.approx(2, abs=0.3)


def test_replicates_in_a_paired_design_are_averaged():
    sheet = {"donor": np.arange(24) // 4, "ill": np.arange(24) // 2 % 2 == 1, "biopsy": np.arange(24) // 2}
    table = simulate(np.random.default_rng(0), sheet)
    cohort = cohort_of(shifted(table, 2 * table["ill"]))
    with pytest.raises(ValueError, match="unit='biopsy'"):
        cohort.test("ill", within="donor")
    first, *others = (
        cohort.test("ill", **design)
        for design in (
            {"unit": "donor"},
            {"unit": "donor", "within": "donor"},
            {"unit": "biopsy", "within": "donor"},
        )
    )
    assert first.pvalue <= first.least_pvalue == 2 / 64
    for other in others:
        pd.testing.assert_frame_equal(other.to_frame(), first.to_frame())


@pytest.mark.slow
@pytest.mark.parametrize("visits", [["pre", "post"], ["pre", "day 1", "post"], [0.0, 1.0, 3.0]])
def test_an_interaction_is_a_difference_of_differences(visits):
    donor = np.arange(12).repeat(len(visits))
    sheet = pd.DataFrame(
        {"donor": donor, "visit": visits * 12, "arm": np.where(donor < 5, "drug", "placebo")}
    )
    table = simulate(np.random.default_rng(0), sheet[1:].reset_index(drop=True), between=0.05)
    trend = isinstance(visits[0], float)
    time = table["visit"] if trend else table["visit"] == "post"
    table = shifted(table.assign(v=table["v"] + 2 * time), time * np.where(table["arm"] == "drug", 2, 0.5))
    reference = "placebo" if trend else ["pre", "placebo"]
    result = cohort_of(table).test("visit", within="donor", interaction="arm", reference=reference)
    row = result.to_frame().iloc[0]
    level = ("post", "drug") if len(visits) == 3 and not trend else "drug"
    assert row.iloc[:4].tolist() == ["B", "mean", "u", level] and row["estimate"] == pytest.approx(
        1.5, abs=0.25
    )
    assert "v" not in set(result.to_frame().query("adjusted <= 0.05")["feature"])
    assert "on the mean of u in B is" in result.summary() and result.by_point["score"].notna().all()


SHEET = {"ill": ILL, "donor": np.arange(16) % 8, "sex": ["f", "m"] * 8, "batch": np.arange(16) // 2 % 2}


@pytest.mark.parametrize(
    "options, message",
    [
        ({"reference": "true"}, r"not among the levels of 'ill': \[False, True\]"),
        ({"reference": [True, False]}, "one level"),
        ({"interaction": "sex"}, "needs within"),
        ({"interaction": "donor", "within": "sex"}, "'donor' must have one value in each level"),
        ({"interaction": "Sex", "within": "donor"}, "Did you mean 'sex'"),
        ({"unit": "file name"}, "unit: 'file name' is not among"),
        ({"unit": ["ill", "sex"], "within": "batch"}, "several levels of within='batch'"),
    ],
)
def test_a_design_that_makes_no_sense_says_why(options, message):
    with pytest.raises(ValueError, match=message):
        cohort_of(simulate(np.random.default_rng(0), SHEET, [30] * 16)).test("ill", **options)


def test_covariates_may_be_named_by_an_iterator():
    donor = np.arange(8).repeat(2)
    cohort = cohort_of(simulate(np.random.default_rng(0), {"donor": donor, "ill": donor < 4}), False)
    listed, iterated = (cohort.test("ill", unit=unit).to_frame() for unit in (["donor"], iter(["donor"])))
    pd.testing.assert_frame_equal(iterated, listed)


def test_a_reference_makes_numbers_groups():
    cohort = cohort_of(simulate(np.random.default_rng(0), {"dose": [0, 1, 10] * 4}))
    assert cohort.test("dose").to_frame()["level"].isna().all()
    assert set(cohort.test("dose", reference=1).to_frame()["level"]) == {0, 10}


def test_each_change_in_abundance_names_its_level():
    table = simulate(np.random.default_rng(0), {"stage": np.repeat(list("abcde"), 3)}, [300] * 15, 0.1)
    table.loc[(table["stage"] == "c") & (table.index % 3 == 0), "gate"] = "B"
    table.loc[(table["stage"] == "e") & (table.index % 3 == 0), "gate"] = "NK"
    rows = cohort_of(table).test("stage").by_population
    assert rows["share_level"][["B", "NK"]].tolist() == ["c", "e"] and (rows["share_change"][:2] > 0.15).all()


def test_a_population_that_the_reference_lacks():
    table = simulate(np.random.default_rng(0), {"dose": np.repeat(["control", "low", "top"], 5)})
    cohort = cohort_of(table[(table["gate"] != "B") | (table["dose"] != "control")])
    result = cohort.test("dose")
    assert set(result.to_frame().query("population == 'B'")["kind"]) == {"abundance"}
    with pytest.warns(AccuracyWarning, match="'control' have population 'B', so the reference is 'low'"):
        alone = cohort.test("dose", population="B")
    assert alone.reference == "low" and set(alone.to_frame()["level"]) == {"top"}
    with pytest.raises(ValueError, match="The reference, 'control', has fewer than two"):
        cohort.test("dose", population="B", reference="control")


AGES = np.array([22, 22, 26, 29, 34, 38, 43, 43, 47, 51, 57, 62, 66, 71, 73, 75])


@pytest.mark.parametrize(
    "sheet, by, options, message",
    [
        ({"site": np.arange(16) % 5 + 1}, "ill", {"adjust": "site"}, "'site' holds the whole numbers"),
        ({"site": np.arange(16.0) % 7 + 101}, "ill", {"adjust": "site"}, "'site' holds the whole numbers"),
        ({"age": AGES.astype(str)}, "age", {}, "'age' holds numbers as text.*to_numeric"),
        ({"dose": ["0", "0,5", "2,5", "10"] * 4}, "dose", {}, "'dose' holds numbers as text"),
        (
            {"age": [f"{x}" for x in np.tile(AGES[:8], 2)][:-1] + ["90"]},
            "ill",
            {"adjust": "age"},
            "'age' holds numbers as",
        ),
        (
            {"donor": np.arange(16) // 2, "age": AGES[2:10].repeat(2) + np.arange(16) // 2},
            "age",
            {},
            "unit='donor'",
        ),
        ({"cage": list("aaaabbbbccccdddd")}, "ill", {}, "unit='cage'"),
    ],
)
def test_a_design_with_two_readings_is_refused_with_calls_that_run(sheet, by, options, message):
    cohort = cohort_of(simulate(np.random.default_rng(0), {"ill": ILL} | sheet, [40] * 16), False)
    with pytest.raises(ValueError, match=message) as refusal:
        cohort.test(by, **options)
    assert_its_calls_run(cohort, refusal)


def assert_its_calls_run(cohort, refusal):
    calls = re.findall(r"call (test\(.*?\))\.", str(refusal.value))
    assert calls
    for call in calls:
        with warnings.catch_warnings(action="ignore"):
            try:
                assert 0 < eval(call, {"test": cohort.test}).pvalue <= 1
            except ValueError as error:  # a donor's age that rises between visits has two readings again
                assert "varies inside unit" in str(error)


def test_few_codes_need_no_refusal_since_the_spline_passes_through_them():
    table = simulate(np.random.default_rng(0), {"ill": ILL, "site": np.arange(16) % 3 + 1})
    numbers, groups = (
        cohort_of(table).test("ill", adjust=x).to_frame() for x in ("site", {"site": "groups"})
    )
    pd.testing.assert_frame_equal(numbers, groups)


def test_a_level_with_one_sample_gets_a_warning():
    with pytest.warns(AccuracyWarning, match="Level 'c' of 'arm' has one sample"):
        cohort_of(simulate(np.random.default_rng(0), {"arm": list("aaaaaaaabbbbbbbc")})).test("arm")


@pytest.mark.slow
@pytest.mark.parametrize(
    "sheet, options",
    [
        ({"age": AGES, "name": list("abcdefghijklmnop"), "arm": np.where(ILL, "drug", "placebo")}, {}),
        ({"age": np.random.default_rng(0).permutation(AGES), "sex": [0, 1] * 8}, {"adjust": ["age", "sex"]}),
        ({"dose": ["low", "high"] * 4 + ["none"] * 8}, {}),
        ({"site": ["1", "2", "3", "4"] * 4}, {"adjust": "site"}),
        ({"site": pd.Categorical([1, 2, 3, 4] * 4)}, {"adjust": "site"}),
        ({"donor": np.arange(16) % 8, "visit": np.arange(16) // 8}, {"within": "donor"}),
        ({"ill": np.where(ILL, "1228", "1349"), "kit": ["17", "40", "95", "230"] * 4}, {"adjust": "kit"}),
        ({"donor": [str(1000 + 17 * (k % 8)) for k in range(16)]}, {"adjust": "donor"}),
    ],
)
def test_a_clean_study_gets_none(sheet, options):
    rng = np.random.default_rng(0)
    table = simulate(rng, {"ill": ILL} | sheet)
    table = table.assign(u=rng.poisson(2, len(table)), v=rng.integers(10**6, size=len(table)), w=0.0)
    assert "Warning" not in cohort_of(table, scale="standard").test("ill", **options).summary()


@pytest.mark.slow
@pytest.mark.parametrize("scale", [None, "standard"])
@pytest.mark.parametrize(
    "column, message",
    [
        (lambda t: t["file"] * 0.1, "constant within every sample"),
        (lambda t: np.arange(len(t)), "running number"),
        (lambda t: np.arange(len(t)) * 3 // 2 + 10**6, "running number"),
        (lambda t: t.groupby("file").cumcount(), "running number"),
    ],
)
def test_a_column_that_is_no_measurement_is_named_and_left_out(column, message, scale):
    table = simulate(np.random.default_rng(0), {"ill": ILL}, np.where(ILL, 100, 200))
    options = {
        "sample": "file",
        "label": "gate",
        "covariates": "ill",
        "kernel": kwnb.RBF(0.05),
        "scale": scale,
    }
    clean = Cohort(table, **options).test("ill")
    with pytest.warns(AccuracyWarning, match=f"Feature 'stray' .*{message}.*features="):
        result = Cohort(table.assign(stray=column).sample(frac=1, random_state=0), **options).test("ill")
    assert "stray" not in set(result.to_frame()["feature"]) and result.pvalue > 0.05
    assert finding(result, "mean", "u").estimate == pytest.approx(finding(clean, "mean", "u").estimate)


@pytest.fixture(scope="module")
def subset():
    rng = np.random.default_rng(0)
    table = simulate(rng, {"ill": ILL}, rng.integers(300, 700, 16), 0.1)
    changed = planted(rng, table, "subset", 0.25, gate="T")
    return changed, (abs(changed[FEATURES] - table[FEATURES]) > 1e-6).any(axis=1)


def test_the_cells_that_moved_are_found_without_labels(subset):
    table, moved = subset
    points = cohort_of(table, False).test("ill").by_point
    assert list(points) == ["score", "qvalue"] and roc_auc_score(moved, points["score"]) > 0.97
    assert (points["qvalue"][moved] <= 0.1).mean() > 0.7
    assert (table["gate"][points["qvalue"] <= 0.1] != "T").mean() <= 0.1


def test_cells_keep_their_index_in_any_order_and_unused_rows_are_missing(subset):
    table = subset[0].set_index("cell " + subset[0].index.astype(str))
    table.loc["cell 5", "u"] = np.nan
    result = cohort_of(table, nan_policy="omit").test("ill", population="T")
    points = result.by_point
    assert points.index.equals(table.index)
    assert points["score"].notna().equals((table["gate"] == "T") & table["u"].notna())
    data = AnnData(table[FEATURES].to_numpy(), table[["file", "gate", "ill"]])[::-1]
    again = Cohort(data, sample="file", label="gate", covariates="ill", nan_policy="omit").test(
        "ill", population="T"
    )
    pd.testing.assert_frame_equal(again.by_point[::-1], points, check_index_type=False)
    assert pickle.loads(pickle.dumps(result)).by_point.equals(points)
    assert cohort_of(table.dropna(), n_points=100).test("ill").by_point["score"].count() == 1600


@pytest.mark.slow
def test_no_cells_are_found_between_small_and_large_samples():
    rng = np.random.default_rng(0)
    tables = (simulate(rng, {"ill": FEW}, np.where(FEW, 30, 300), 0.1) for _ in range(50))
    least = [cohort_of(t, False).test("ill", n_permutations=99).by_point["qvalue"].min() for t in tables]
    assert np.sum(np.array(least) <= 0.1) <= stats.binom.isf(0.001, 50, 0.1)


DONORS = np.repeat(list("pqrstu"), 4)


@pytest.mark.parametrize(
    "sheet, options, message",
    [
        (
            {"by": np.repeat(["a", "b"], 12), "run": list("wxyz") * 6},
            {"within": "run"},
            "adjust={'run': 'groups'}",
        ),
        ({"by": np.repeat([20, 31, 44, 50, 58, 63], 4) + np.tile([0, 0, 1, 1], 6)}, {}, "unit='donor'"),
        ({"by": list("a" * 11 + "b" * 13)}, {}, "unit='donor'"),
        (
            {"by": np.repeat([20, 31, 44, 50, 58, 63], 4) + np.tile([0, 0, 1, 1], 6)},
            {"unit": "donor"},
            "only inside them",
        ),
    ],
)
def test_donors_that_are_nearly_nested_are_refused(sheet, options, message):
    cohort = cohort_of(simulate(np.random.default_rng(0), {"donor": DONORS} | sheet, [30] * 24), False)
    with pytest.raises(ValueError, match=message) as refusal:
        cohort.test("by", **options)
    assert_its_calls_run(cohort, refusal)


def test_covariates_that_define_the_groups_get_none():
    rng = np.random.default_rng(0)
    age = rng.integers(20, 80, 60)
    sheet = {
        "age": age,
        "old": age > 50,
        "stage": np.where(age > 50, rng.choice(["I", "II", "III"], 60), "none"),
    }
    assert "Warning" not in cohort_of(simulate(rng, sheet, [20] * 60), False).test("old").summary()


@pytest.mark.parametrize(
    "sheet, options",
    [
        ({"by": list("abc") * 3, "donor": np.arange(9) // 3}, {"within": "donor"}),
        ({"by": list("aabbcc")}, {}),
        ({"by": list("aaabbbc")}, {}),
        ({"by": list("ab") * 8, "donor": np.arange(16) // 2}, {"within": "donor", "population": "B"}),
    ],
)
def test_a_design_with_few_permutations_finds_a_large_change(sheet, options):
    table = simulate(np.random.default_rng(0), sheet)
    table = table[(table["gate"] != "B") | (table["file"] < 8)]
    with warnings.catch_warnings(action="ignore"):  # of the level with one sample
        result = cohort_of(shifted(table, 50 * (table["by"] == "b"))).test("by", **options)
    assert result.pvalue <= 0.05 and "The mean of u in B is" in result.summary()
    assert ("spread or shape alone" in result.summary()) == (result.least_pvalue > 0.05)


def test_a_reference_belongs_to_one_covariate():
    sheet = {"donor": np.arange(16) // 2, "visit": [0, 1] * 8, "dose": np.arange(16) // 2 * 0.5}
    cohort = cohort_of(simulate(np.random.default_rng(0), sheet))
    result = cohort.test("visit", within="donor", interaction="dose", reference=0)
    assert result.reference == 0 and result.to_frame()["level"].isna().all()


def test_a_row_number_spoils_neither_the_kernel_nor_a_subsample():
    table = shifted(simulate(np.random.default_rng(0), {"ill": ILL}), 0).drop(columns="gate")
    table["u"] += table["ill"]
    clean = Cohort(table, sample="file", covariates="ill", n_points=100).test("ill")
    with pytest.warns(AccuracyWarning):
        numbered = table.assign(row=np.arange(len(table)))
        full, few = (
            Cohort(numbered, sample="file", covariates="ill", n_points=n).test("ill") for n in (100, 10)
        )
    assert full.effect == pytest.approx(clean.effect, rel=0.3) and "row" not in set(few.to_frame()["feature"])


def test_odd_names_and_a_constant_population():
    table = simulate(np.random.default_rng(0), {"ill": ILL}).rename(columns={"ill": False})
    table.loc[table["gate"] == "B", FEATURES] = 0.1
    result = Cohort(table, sample="file", label="gate", covariates=[False]).test(False, population="B")
    assert result.pvalue == 1 and result.by_point["qvalue"].min() == 1


@pytest.mark.parametrize("design", [{}, {"within": "donor"}, {"adjust": "donor"}])
def test_a_fill_value_does_not_hide_a_change(design):
    table = simulate(np.random.default_rng(0), {"ill": ILL, "donor": np.arange(16) % 8 * 1.5}, between=0.05)
    table["u"] += 0.6 * table["ill"]
    table.loc[3, "u"] = -1e15
    with pytest.warns(AccuracyWarning, match=r"-1e\+15 in column 'u' of sample 0"):
        cohort = cohort_of(table, False)
    assert cohort.test("ill", **design).pvalue <= 0.05  # by its shape, since the mean is lost
